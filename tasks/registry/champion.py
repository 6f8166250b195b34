"""The `@champion` alias: promotion through the gate, and rollback. Each change is a tag on the registered model."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Literal

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from pydantic import BaseModel

from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest
from t2f_tasks.registry.outcome import ChampionChange, GateDecision
from t2f_tasks.tracking import store
from t2f_tasks.workspace.params import GateParams

ALIAS = "champion"
_MAX_REASON_LENGTH = 500

GateCheck = Callable[[int | None], GateDecision]  # takes the champion's version, or None if there is no champion


class AliasChange(BaseModel):
    by: Literal["gate", "rollback"]
    old: int | None
    new: int
    reason: str
    time: str
    newest: int  # the highest version number at the time of the change


class ChampionHistory:
    """A snapshot of the champion alias and of its changes in `client`'s store."""

    def __init__(self, client: MlflowClient) -> None:
        self.client = client
        model = client.get_registered_model(store.MODEL_NAME)
        self.champion_version = int(model.aliases[ALIAS]) if ALIAS in model.aliases else None
        change_keys = sorted(key for key in model.tags if key.startswith("move_"))
        self.changes = [AliasChange.model_validate_json(model.tags[key]) for key in change_keys]
        # A change is recorded before the alias is set, so a kill between the two leaves one that was not applied.
        if self.changes and self.changes[-1].old == self.champion_version:
            self.changes.pop()

    def list_versions(self) -> dict[int, ModelVersion]:
        versions = self.client.search_model_versions(f"name = '{store.MODEL_NAME}'")
        return {int(version.version): version for version in versions}

    def set_champion(self, by: Literal["gate", "rollback"], version: int, reason: str) -> AliasChange:
        """Point the alias at `version`, and record the change with its cause `by` and its `reason`."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        newest = max(self.list_versions())
        change = AliasChange(by=by, old=self.champion_version, new=version, reason=reason, time=now, newest=newest)
        key = f"move_{len(self.changes) + 1:05d}"
        self.client.set_registered_model_tag(store.MODEL_NAME, key, change.model_dump_json())
        self.client.set_registered_model_alias(store.MODEL_NAME, ALIAS, str(version))
        return change

    def find_previous_champion(self) -> int | None:
        """The version that the champion replaced, skipping deleted versions and those that were rolled back."""
        stack: list[int] = []
        for change in self.changes:
            if change.old and stack[-1:] != [change.old]:
                stack.append(change.old)
            if change.by == "rollback" and change.new in stack:
                del stack[stack.index(change.new) :]
            stack.append(change.new)
        eligible = self.list_versions().keys() - {self.champion_version}
        return next((version for version in reversed(stack) if version in eligible), None)

    def find_promotion(self, systems: Mapping[int, str], since: datetime) -> ChampionChange | None:
        """The net change by which the gate promoted versions in `systems` at or after `since`, if it still holds."""
        promotions = [
            change
            for change in self.changes
            if change.by == "gate" and change.new in systems and datetime.fromisoformat(change.time) >= since
        ]
        if not promotions or promotions[-1].new != self.champion_version:
            return None
        last = promotions[-1]
        number = self.changes.index(last) + 1
        return ChampionChange(
            old=promotions[0].old, new=last.new, system=systems[last.new], reason=last.reason, number=number
        )

    def find_blocking_rollback(self, version: int) -> AliasChange | None:
        """The latest rollback at whose time `version` existed. Only a later version may override a rollback."""
        rollbacks = (change for change in reversed(self.changes) if change.by == "rollback")
        return next((change for change in rollbacks if version <= change.newest), None)


@store.translate_errors()
def try_promote(
    client: MlflowClient, version: int, conditions: str, gate: GateParams, check: GateCheck
) -> GateDecision:
    """Make `version` the champion of `client`'s store if it passes `check`.

    A version is checked once per scoring `conditions` and `gate`, so a rerun changes nothing.
    """
    terms = compute_digest(conditions, gate.model_dump())
    decisions: dict[int | None, GateDecision] = {}
    while True:
        history = ChampionHistory(client)
        tags = client.get_model_version(store.MODEL_NAME, str(version)).tags
        stored_reason = tags.get("gate", "")
        was_promoted = stored_reason.startswith("promoted")
        if history.champion_version == version:
            _set_version_tag(client, version, "gate_terms", terms)
            return GateDecision(True, stored_reason if was_promoted else "is the champion already")
        if history.champion_version is not None:
            if rollback := history.find_blocking_rollback(version):
                reason = f"not promoted: the champion was rolled back to version {rollback.new} ({rollback.reason})"
                return GateDecision(False, reason)
            if tags.get("gate_terms") == terms:
                return GateDecision(was_promoted, stored_reason)
        if history.champion_version in decisions:
            break
        # The champion may change while `check` runs, so the loop reads the history again.
        decisions[history.champion_version] = check(history.champion_version)
    promoted, reason = decisions[history.champion_version]
    decision = GateDecision(promoted, f"{'promoted' if promoted else 'not promoted'}: {reason}")
    _set_version_tag(client, version, "gate", decision.reason)
    if promoted:
        history.set_champion("gate", version, reason)
    _set_version_tag(client, version, "gate_terms", terms)
    return decision


@store.translate_errors()
def roll_back_champion(version: int | None, reason: str) -> AliasChange:
    """Make `version`, by default the previous champion, the champion without the gate, and record `reason`."""
    reason = " ".join(reason.split())
    if not 0 < len(reason) <= _MAX_REASON_LENGTH:
        raise InputError(f"--reason: takes 1 to {_MAX_REASON_LENGTH} characters")
    store.require_store("rollback")
    history = ChampionHistory(MlflowClient())
    versions = sorted(history.list_versions())
    hint = f"the versions are {', '.join(map(str, versions)) or 'none'}"
    version = history.find_previous_champion() if version is None else version
    if version is None:
        raise InputError(f"rollback: there is no earlier champion, so name a version; {hint}")
    if version not in versions:
        raise InputError(f"version {version}: no such version of {store.MODEL_NAME}; {hint}")
    if version == history.champion_version:
        raise InputError(f"version {version}: is the champion already")
    change = history.set_champion("rollback", version, reason)
    _set_version_tag(history.client, version, "rollback", f"made the champion: {reason}")
    if change.old:
        _set_version_tag(history.client, change.old, "rollback", f"rolled back to version {version}: {reason}")
    return change


def _set_version_tag(client: MlflowClient, version: int, name: str, value: str) -> None:
    client.set_model_version_tag(store.MODEL_NAME, str(version), name, value)
