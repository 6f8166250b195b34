"""The Prefect automations that call a webhook when a run fails or crashes, and when the champion changes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from prefect.blocks.webhook import Webhook
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound

from t2f_core.errors import InputError
from t2f_flows import WORKSPACE_VARIABLE, qualify_name
from t2f_flows.events import CHAMPION_EVENT, get_registry_resource_id

_URL_VARIABLE = "T2F_WEBHOOK_URL"  # not an option: the URL is a secret, and `ps` shows options
# Jinja templates, which the server renders. `text` is the field that Slack and Mattermost display.
_FAILURE_PAYLOAD = """{{ {
    "format": 1, "event": "run." ~ flow_run.state.name | lower, "workspace": workspace,
    "text": "t2f/" ~ deployment.name ~ " " ~ flow_run.state.name | lower ~ ": " ~ (flow_run.state.message or ""),
    "deployment": deployment.name, "flow_run_id": flow_run.id | string, "url": flow_run | ui_url,
    "message": flow_run.state.message
} | tojson }}"""
_CHAMPION_PAYLOAD = """{% set change = event.payload %}{{ {
    "format": 1, "event": "champion.changed", "workspace": workspace,
    "text": "The champion of " ~ (workspace or change.model) ~ " is version " ~ change.new ~ ": " ~ change.reason,
    "model": change.model, "old_version": change.old, "new_version": change.new, "system": change.system,
    "reason": change.reason
} | tojson }}"""


def read_webhook_url() -> str | None:
    """The URL in the environment, if any. An error does not quote it."""
    url = os.environ.get(_URL_VARIABLE)
    if not url:
        return None
    with suppress(ValueError):
        if urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname:
            return url
    raise InputError(f"{_URL_VARIABLE}: not an http or https URL")


def register_automations(client: Any, url: str | None, deployment_ids: Sequence[UUID]) -> bool:
    """Call `url`, or else the URL saved earlier, about the runs of `deployment_ids`. Returns whether there is one."""
    block_name = qualify_name("t2f-webhook")
    if url:  # the server encrypts a block's secret fields
        block_id = Webhook(url=url, headers={"Content-Type": "application/json"}).save(block_name, overwrite=True)
    else:
        try:
            block_id = client.read_block_document_by_name(block_name, "webhook", include_secrets=False).id
        except ObjectNotFound:
            return False
    failure_trigger = EventTrigger(
        expect={"prefect.flow-run.Failed", "prefect.flow-run.Crashed"},
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={
            "prefect.resource.role": "deployment",
            "prefect.resource.id": [f"prefect.deployment.{deployment_id}" for deployment_id in deployment_ids],
        },
        for_each={"prefect.resource.id"},
    )
    champion_trigger = EventTrigger(expect={CHAMPION_EVENT}, match={"prefect.resource.id": get_registry_resource_id()})
    preamble = f'{{% set workspace = "{os.environ.get(WORKSPACE_VARIABLE, "")}" or none %}}'
    for name, trigger, payload in [
        ("t2f-run-failed", failure_trigger, _FAILURE_PAYLOAD),
        ("t2f-champion-changed", champion_trigger, _CHAMPION_PAYLOAD),
    ]:
        action = CallWebhook(block_document_id=block_id, payload=preamble + payload)
        _save_automation(client, AutomationCore(name=qualify_name(name), trigger=trigger, actions=[action]))
    return True


def _save_automation(client: Any, automation: Any) -> None:
    existing = client.read_automations_by_name(automation.name)
    if existing:
        # The client sends only the fields that are set, and the server needs all. A paused one stays paused.
        fields = automation.model_dump(exclude_none=True) | {"enabled": existing[0].enabled}
        client.update_automation(existing[0].id, AutomationCore.model_validate(fields))
    else:
        client.create_automation(automation)
