"""The graph of the pipeline and its studies, and which of its stages are stale."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
from dvc.exceptions import DvcException

from t2f_core.errors import InputError
from t2f_flows.dvc.repository import open_repository
from t2f_tasks.studies import ALIASES, STUDIES
from t2f_tasks.studies.files import write_study
from t2f_tasks.workspace import paths

# Each dvc.yaml of t2f's, and the study that it defines.
_STUDY_BY_FILE = {Path("dvc.yaml"): None} | {paths.STUDIES / study / "dvc.yaml": study for study in STUDIES}


class Stage(NamedTuple):
    upstream_names: list[str]
    command: object
    study: str | None
    pool: str
    report_paths: list[Path]


type Graph = dict[str, Stage]  # by DVC's stage address, in topological order


def prepare_studies(targets: Sequence[str], profile: str) -> None:
    """Write the files of each study among `targets` for `profile`, unless they exist."""
    for target in targets:
        name = ALIASES.get(target, target)
        if name in STUDIES:
            write_study(name, profile)


def read_graph(targets: Sequence[str]) -> Graph:
    """The stages that `targets` name (by default, the pipeline's), and those of t2f's upstream of them."""
    with open_repository(InputError, "dvc.yaml") as repo:
        dvc_graph = repo.index.graph
        return _select_stages(dvc_graph.subgraph(filter(_is_t2f_stage, dvc_graph)), targets)


def plan_run(targets: Sequence[str]) -> tuple[Graph, set[str]]:
    """The graph for `targets`, and the names of its stages that DVC finds stale or that are downstream of one.

    As in `dvc repro`, the graph includes upstream `.dvc` files and stages of other `dvc.yaml` files.
    """
    with open_repository(InputError, "dvc.yaml") as repo, repo.lock:
        graph = _select_stages(repo.index.graph, targets)
        dvc_stages = {stage.addressing: stage for stage in repo.index.stages}
        possibly_stale: set[str] = set()
        for name, stage in graph.items():
            if possibly_stale.intersection(stage.upstream_names) or _has_changed(dvc_stages[name]):
                possibly_stale.add(name)
    return graph, possibly_stale


def _select_stages(dvc_graph: Any, targets: Sequence[str]) -> Graph:
    """`dvc_graph` has an edge from each stage to each stage that it depends on."""
    stages = {stage.addressing: _convert_stage(stage, dvc_graph) for stage in dvc_graph}
    pipeline_names = sorted(stage.addressing for stage in dvc_graph if Path(stage.relpath) == Path("dvc.yaml"))
    target_names = [] if targets else pipeline_names
    for target in (ALIASES.get(target, target) for target in targets):
        matches = [name for name, stage in stages.items() if target in (name, name.partition("@")[0], stage.study)]
        if not matches:
            study_names = ", ".join(sorted([*STUDIES, *ALIASES]))
            choices = f"the stages are {', '.join(pipeline_names)}; the studies, {study_names}"
            raise InputError(f"{target}: no such stage or study; {choices}")
        target_names += matches
    name_graph = nx.DiGraph({name: stage.upstream_names for name, stage in stages.items()})
    selected = set(target_names).union(*(nx.descendants(name_graph, name) for name in target_names))
    return {
        name: stages[name] for name in nx.lexicographical_topological_sort(name_graph.reverse()) if name in selected
    }


def _is_t2f_stage(dvc_stage: Any) -> bool:
    return Path(dvc_stage.relpath) in _STUDY_BY_FILE


def _convert_stage(dvc_stage: Any, dvc_graph: Any) -> Stage:
    output_paths = (Path(output.fs_path) for output in dvc_stage.outs)
    return Stage(
        upstream_names=sorted(stage.addressing for stage in dvc_graph.successors(dvc_stage)),
        command=dvc_stage.cmd,
        study=_STUDY_BY_FILE.get(Path(dvc_stage.relpath)),
        pool=str((dvc_stage.meta or {}).get("pool", "cpu")),
        report_paths=[path for path in output_paths if path.is_relative_to(paths.REPORTS.absolute())],
    )


def _has_changed(dvc_stage: Any) -> bool:
    try:
        return bool(dvc_stage.changed())
    except DvcException:  # for example, another DVC process has locked its outputs; reproducing it reports the cause
        return True
