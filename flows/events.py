"""The Prefect event that announces a new champion."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.events import emit_event

from t2f_flows import qualify_name
from t2f_flows.processes.command import Command, Process, Spawner
from t2f_tasks.registry.outcome import RegistryOutcome
from t2f_tasks.workspace import paths

CHAMPION_EVENT = "t2f.champion.changed"


def get_registry_resource_id() -> str:
    return f"t2f.registry.{qualify_name('t2f')}"


@contextmanager
def announce_champion_change(stage_name: str, spawn: Spawner) -> Iterator[Spawner]:
    """Wrap `spawn`, and on exit emit an event if `stage_name` is `register` and its command changed the champion.

    An output that DVC restored from its run cache describes an earlier change, so it emits nothing.
    """
    commands = []

    def record_and_spawn(command: Command, output_fd: int) -> Process:
        commands.append(command)
        return spawn(command, output_fd)

    try:
        yield record_and_spawn
    finally:  # the alias has moved even if the push failed
        if stage_name == "register" and commands and paths.REGISTRY.exists():
            outcome = RegistryOutcome.load()
            if change := outcome.champion_change:
                resource = {"prefect.resource.id": get_registry_resource_id(), "prefect.resource.name": outcome.model}
                emit_event(CHAMPION_EVENT, resource, payload={"model": outcome.model, **change.model_dump()})
