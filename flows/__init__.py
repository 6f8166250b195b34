"""The Prefect flows and the `t2f` command line. Installed as `t2f_flows`."""

import os

# Prefect reads these at import time. The user's own values take precedence.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",  # only Prefect's default profile enables it
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}.items():
    os.environ.setdefault(_name, _value)

# Names on the Prefect server, as prefect.yaml uses them.
PARENT_FLOW, STAGE_FLOW = "t2f", "t2f-stage"
RUNS_QUEUE, STAGES_QUEUE = "t2f-runs", "t2f-stages"

# The name that separates this workspace's deployments, queues and automations from others' on the same server.
WORKSPACE_VARIABLE = "T2F_WORKSPACE"


def qualify_name(name: str) -> str:
    """`name`, prefixed with the workspace's name if it has one."""
    workspace = os.environ.get(WORKSPACE_VARIABLE)
    return f"{workspace}-{name}" if workspace else name
