"""The flow that a pool's worker runs: one stage, at the parent's commit."""

import re
from typing import Any
from uuid import UUID

from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run
from prefect.states import Failed

from t2f_core.errors import InputError
from t2f_flows import STAGE_FLOW
from t2f_flows.dvc.checkpoints import mirror_checkpoints
from t2f_flows.dvc.transfer import reproduce_and_push_stage
from t2f_flows.errors import StageError
from t2f_flows.events import announce_champion_change
from t2f_flows.remote.clone import enter_clone
from t2f_flows.remote.heartbeat import exit_if_superseded

BAD_INPUT_STATE = "BadInput"  # the name of a failed state that is not retried


@flow(name=STAGE_FLOW, persist_result=False)
def run_stage(name: str, commit: str, upstream: dict[str, str]) -> Any:
    """Run the stage `name` at `commit`. `upstream` holds the dvc.lock entries of all the stages upstream of it."""
    try:
        if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
            raise InputError(f"{commit}: not a full git commit id")
        with exit_if_superseded(), enter_clone("stage") as clone:
            clone.check_out_commit(commit)
            log_line = get_run_logger().info
            with (
                announce_champion_change(name, clone.spawn) as observed_spawn,
                mirror_checkpoints(name, log_line, observed_spawn) as spawn,
            ):
                entry = reproduce_and_push_stage(name, upstream, clone.worker.name, log_line, spawn)
    except InputError as error:
        return Failed(name=BAD_INPUT_STATE, message=str(error))
    except StageError as error:
        return Failed(message=str(error))
    # A flow's return value would need storage that both machines share; an artifact needs only the server.
    with get_client(sync_client=True) as client:
        client.create_artifact(ArtifactCreate(type="result", data={"lock_entry": entry}, flow_run_id=flow_run.id))
    return None


def read_stage_result(client: Any, run_id: UUID) -> str:
    """The dvc.lock entry that the completed flow run `run_id` recorded, read with the Prefect `client`."""
    artifacts = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run_id]}))
    return str(max(artifacts, key=lambda artifact: artifact.created).data["lock_entry"])
