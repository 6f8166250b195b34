"""The typed results of the gate and of the `register` stage. This module imports neither PyTorch nor MLflow."""

from typing import NamedTuple, Self

from pydantic import BaseModel, ValidationError

from t2f_core.errors import InputError
from t2f_core.io.files import write_json
from t2f_core.io.versions import check_format_version
from t2f_tasks.workspace import paths

FORMAT_VERSION = 1


class GateDecision(NamedTuple):
    promoted: bool
    reason: str


class CandidateOutcome(BaseModel):
    version: int
    promoted: bool  # whether the version has passed the gate, in this run or an earlier one
    reason: str


class ChampionChange(BaseModel):
    """The net change of the champion alias in one run of the stage."""

    old: int | None
    new: int
    system: str
    reason: str
    number: int  # the 1-based index, in the store's alias history, of the change to `new`


class RegistryOutcome(BaseModel):
    """The contents of artifacts/register/registry.json."""

    format: int = FORMAT_VERSION
    model: str
    champion: int | None
    champion_change: ChampionChange | None = None
    candidates: dict[str, CandidateOutcome]

    def save(self) -> None:
        write_json(paths.REGISTRY, self.model_dump(mode="json"))

    @classmethod
    def load(cls) -> Self:
        try:
            outcome = cls.model_validate_json(paths.REGISTRY.read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InputError(f"{paths.REGISTRY}: not an output of the register stage ({cause})") from error
        check_format_version(paths.REGISTRY, "registry", outcome.format, FORMAT_VERSION)
        return outcome
