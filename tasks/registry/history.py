"""Tables of the model registry: its versions, the changes of its champion, and a version's lineage."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from t2f_core.errors import InputError
from t2f_tasks.registry.champion import ChampionHistory
from t2f_tasks.registry.lineage import FORMAT_VERSION, Lineage
from t2f_tasks.tracking import store
from t2f_tasks.tracking.metric_names import select_main_metrics
from t2f_tasks.workspace import paths

log = logging.getLogger(__name__)

_SCORE_COLUMNS = [f"{split}_{name}" for split in ("validation", "test") for name in ("fid", "adherence", "r_precision")]
_LINEAGE_KINDS = ("version", "data", "code", "pretrained", "artifact", "model", "parameter")
_ORIGIN_TAGS = ("system", "git_commit", "t2f_version", "weights", "data_digest")


class RegistrySnapshot:
    """The versions and the alias history in `client`'s store. Both are empty if no model is registered."""

    def __init__(self, client: MlflowClient) -> None:
        is_registered = bool(client.search_registered_models(f"name = '{store.MODEL_NAME}'"))
        history = ChampionHistory(client) if is_registered else None
        self.client = client
        self.champion_version = history.champion_version if history else None
        self.changes = history.changes if history else []
        self.versions = dict(sorted(history.list_versions().items())) if history else {}

    @property
    def versions_by_weights(self) -> dict[str, int]:
        return {version.tags.get("weights", ""): number for number, version in reversed(self.versions.items())}

    def build_version_table(self) -> pd.DataFrame:
        """A row per version, oldest first."""
        records = [
            {
                "version": number,
                "champion": "yes" if number == self.champion_version else "",
                "time": datetime.fromtimestamp(version.creation_timestamp // 1000, UTC).isoformat(),
                **_describe_version(version),
                **{key: version.tags.get(key, "") for key in ("git_commit", "data_md5", "gate")},
            }
            for number, version in self.versions.items()
        ]
        return pd.DataFrame(records)

    def build_champion_table(self) -> pd.DataFrame:
        """A row per change of the alias, oldest first, with the new champion's scores. A deleted version has none."""
        changes = [change.model_dump() for change in self.changes]
        last_version = self.changes[-1].new if self.changes else None
        if self.champion_version not in (None, last_version):
            reason = "the alias was set outside t2f"
            changes.append({"time": "", "by": "", "old": last_version, "new": self.champion_version, "reason": reason})
        records = [
            {
                "time": change["time"],
                "by": change["by"],
                "previous": change["old"],
                "version": change["new"],
                **_describe_version(self.versions.get(change["new"])),
                "reason": change["reason"],
            }
            for change in changes
        ]
        return pd.DataFrame(records).astype({"previous": "Int64"}) if records else pd.DataFrame()

    def build_lineage_table(self, number: int | None) -> pd.DataFrame:
        """A row per digest and parameter that made version `number`, by default the champion."""
        hint = f"the versions are {', '.join(map(str, self.versions)) or 'none'}"
        number = self.champion_version if number is None else number
        if number is None:
            raise InputError(f"lineage: there is no champion, so give --model-version; {hint}")
        if number not in self.versions:
            raise InputError(f"--model-version {number}: no such version of {store.MODEL_NAME}; {hint}")
        version = self.versions[number]
        stages_by_row: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        stages_by_row |= {("version", key, version.tags[key]): [] for key in _ORIGIN_TAGS if version.tags.get(key)}
        lineage = _parse_lineage(version)
        for stage_name, row in _iterate_lineage_rows(lineage):
            stages_by_row[row].append(stage_name)
        if not lineage.stages:
            log.warning("Version %d has no digests from dvc.lock; these are its tags and its params.yaml.", number)
            params = self.client.get_run(version.run_id).data.params if version.run_id else {}
            stages_by_row |= {("parameter", key, value): [] for key, value in params.items()}
        rows = sorted(stages_by_row, key=lambda row: (_LINEAGE_KINDS.index(row[0]), row[1]))
        records = [(number, *row, " ".join(sorted(stages_by_row[row]))) for row in rows]
        return pd.DataFrame(records, columns=["version", "kind", "name", "value", "stages"])


def _describe_version(version: ModelVersion | None) -> dict[str, Any]:
    """The system, scores and protocol of `version`. The scores come from the full names, which every release wrote."""
    tags = version.tags if version else {}
    scores = select_main_metrics(tags, "validation_") | select_main_metrics(tags, "test_")
    return {
        "system": tags.get("system", ""),
        **{name: float(scores.get(name, "nan")) for name in _SCORE_COLUMNS},
        **{key: tags.get(key, "") for key in ("dataset", "synthetic", "protocol")},
    }


def _parse_lineage(version: ModelVersion) -> Lineage:
    subject = f"version {version.version}: its `lineage` tag"
    try:
        lineage = Lineage.model_validate_json(version.tags.get("lineage", "{}"))
    except ValueError as error:
        raise InputError(f"{subject} is not a lineage that this t2f can read") from error
    if lineage.format > FORMAT_VERSION:
        raise InputError(f"{subject} was written by a newer t2f (lineage format {lineage.format})")
    return lineage


def _iterate_lineage_rows(lineage: Lineage) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """Yield a stage's name with the kind, name and value of each of its inputs in `lineage`, and of the model."""
    for stage_name, entry in lineage.stages.items():
        for path, md5 in entry.deps.items():
            yield stage_name, (_classify_dependency(path), path, md5)
        for path, md5 in entry.outs.items():
            if path.startswith(f"{paths.MODELS.as_posix()}/"):
                yield stage_name, ("model", path, md5)
        for key, value in _iterate_params(entry.params):
            yield stage_name, ("parameter", key, value)


def _classify_dependency(path: str) -> str:
    if path.startswith(f"{paths.CODE.as_posix()}/"):
        return "pretrained" if path.rpartition("/")[2].startswith("files-") else "code"
    data_directories = ("data", paths.INGEST, paths.SPLIT.parent, paths.CAPTION)
    return "data" if f"{path}/".startswith(tuple(f"{directory}/" for directory in data_directories)) else "artifact"


def _iterate_params(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _iterate_params(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
