"""The table of stages, read from the packaged `dvc.yaml` templates, where alone it is written."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from t2f_tasks.workspace import paths


class StageSpec(NamedTuple):
    pool: str = "gpu"  # a `cpu` stage also runs on a machine that lacks `runtime.device`
    splittable: bool = False  # whether the stage supports data parallelism
    per_mapper: bool = False  # whether it has a variant `@NAME` for each section of `train_mapper`
    parameter_keys: tuple[str, ...] = ()  # in the workspace's params.yaml


@cache
def load_stage_table() -> dict[str, StageSpec]:
    """Each stage by the name that `t2f stage` takes, without its variant: `train_mapper`, `table1/baseline`."""
    table = {}
    for path in [paths.TEMPLATES / "pipeline.yaml", *sorted(paths.TEMPLATES.glob("studies/*.dvc.yaml"))]:
        for entry in yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["stages"].values():
            stage = entry.get("do", entry)
            name = stage["cmd"].removeprefix("t2f stage ").partition("@")[0]
            keys = tuple(key for key in stage.get("params", ()) if isinstance(key, str))
            table[name] = StageSpec(**stage["meta"], parameter_keys=keys)
    return table


def get_stage_spec(stage_name: str) -> StageSpec:
    """The table's entry for `stage_name`, which may have a variant. An unknown name gets the defaults."""
    return load_stage_table().get(stage_name.partition("@")[0], StageSpec())


def list_stage_names(mapper_names: Sequence[str]) -> list[str]:
    """The pipeline's stages, without the studies', with a variant for each of `mapper_names` where there are any."""
    names = []
    for name, spec in load_stage_table().items():
        names += [f"{name}@{mapper}" for mapper in mapper_names] if spec.per_mapper else [name]
    return [name for name in names if "/" not in name]


def get_code_list_path(stage_name: str) -> Path:
    """The path at which the `code` stage lists the code of `stage_name`. A study's stages share one list."""
    return paths.CODE / f"{stage_name.partition('/')[0]}.txt"
