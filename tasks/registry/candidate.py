"""The metadata of a model version. The `register` stage writes it as an output, so any store can register it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from t2f_core.errors import InputError
from t2f_core.io.files import write_json
from t2f_core.io.migrations import upgrade_candidate
from t2f_core.io.versions import check_format_version
from t2f_tasks.common.checksums import compute_judges_digest, compute_weights_digest
from t2f_tasks.registry.lineage import Lineage
from t2f_tasks.tracking.metric_names import select_main_metrics
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import Params

FORMAT_VERSION = 1


class Candidate(BaseModel):
    format: int = FORMAT_VERSION
    system: str
    weights: str
    tags: dict[str, str]
    inputs: dict[str, str]  # the digests of the data's files
    params: Params
    scores: dict[str, dict[str, Any]]  # by split, then by the metric's full name
    held_out: dict[str, Any] | None  # the evaluation's photo counts, if they were recorded
    lineage: Lineage = Lineage()

    @model_validator(mode="before")
    @classmethod
    def _upgrade_record(cls, record: Any) -> Any:
        return upgrade_candidate(record) if isinstance(record, dict) else record

    @property
    def model_directory(self) -> Path:
        return paths.MODELS / self.system

    @property
    def metrics(self) -> dict[str, float]:
        """The scores by full name, and the main ones by stable name too."""
        return {
            f"{split}_{name}": score["value"]
            for split, scores in self.scores.items()
            for name, score in (scores | select_main_metrics(scores)).items()
            if score["value"] is not None
        }

    def verify_weights(self) -> None:
        if compute_weights_digest(self.model_directory) != self.weights:
            raise InputError(f"{self.model_directory}: is missing, or is not the model that was scored; use `dvc pull`")

    def verify_judges(self) -> None:
        if compute_judges_digest() != self.tags["judges"]:
            raise InputError(f"{paths.JUDGES}: is missing, or did not score these models; use `dvc pull`")

    def save(self) -> None:
        write_json(paths.REGISTRY.with_name(f"{self.system}.candidate.json"), self.model_dump(mode="json"))

    @classmethod
    def load_all(cls) -> list[Self]:
        """The candidates among this workspace's outputs."""
        candidates = []
        for path in sorted(paths.REGISTRY.parent.glob("[a-z]*.candidate.json")):
            try:
                candidate = cls.model_validate_json(path.read_bytes())
            except ValidationError as error:
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
                raise InputError(f"{path}: not a candidate that this t2f can read ({cause})") from error
            check_format_version(path, "candidate", candidate.format, FORMAT_VERSION)
            candidates.append(candidate)
        return candidates
