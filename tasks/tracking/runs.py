"""Resumable MLflow runs, and their conversion to and from run records."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run
from mlflow.exceptions import MlflowException
from PIL import Image

from t2f_core.io.files import compute_digest, write_json, write_text
from t2f_tasks.tracking import store
from t2f_tasks.tracking.record import COMMIT_TAG, FORMAT_VERSION, RunHeader, RunRecord
from t2f_tasks.workspace import paths

ORIGIN_TAG = "t2f.origin"
_EXPORT_DIGITS = 6
_ACTIVE_RUNS_DIRECTORY = paths.LOCAL / "runs"


class RunOrigin(StrEnum):
    """The values of `ORIGIN_TAG`. Runs of different origins are distinct, even if their keys are equal."""

    WORKSPACE = "workspace"  # logged by a stage
    IMPORTED = "imported"  # loaded by `t2f publish DIR`


class TrackedRun:
    """The MLflow run with `header`'s key and with `origin`. An existing run is resumed, and no step is logged twice."""

    @store.translate_errors()
    def __init__(self, header: RunHeader, origin: RunOrigin = RunOrigin.WORKSPACE) -> None:
        self.header = header
        self.origin = origin
        self.metrics_by_step: dict[int, dict[str, float]] = {}
        self.client, self.experiment_id = store.connect_client(header.get("experiment", store.PIPELINE_EXPERIMENT))
        with store.create_lock():
            run = self._find_run() or self._create_run()
            self.id = run.info.run_id
            self._log_params_and_inputs(run)
        self.stored_metrics = _get_metric_history(self.client, run)
        # A finished run is complete in the store, so it stays FINISHED even if this repeat fails.
        self.was_finished = run.info.status == "FINISHED"
        if not self.was_finished:
            self.client.update_run(self.id, "RUNNING")

    def _find_run(self) -> Run | None:
        runs = _find_runs(self.client, self.experiment_id, self.header["key"])
        return next((run for run in runs if run.data.tags.get(ORIGIN_TAG, RunOrigin.WORKSPACE) == self.origin), None)

    def _create_run(self) -> Run:
        header = self.header
        tags = header["tags"] | {"key": header["key"], ORIGIN_TAG: self.origin.value}
        if parent := header.get("parent"):
            key = compute_digest(parent)
            parent_run = next(iter(_find_runs(self.client, self.experiment_id, key)), None) or self.client.create_run(
                self.experiment_id, tags=parent["tags"] | {"key": key}, run_name=parent["name"]
            )
            self.client.set_terminated(parent_run.info.run_id)
            tags["mlflow.parentRunId"] = parent_run.info.run_id
        return self.client.create_run(self.experiment_id, tags=tags, run_name=header.get("name", header["stage"]))

    def _log_params_and_inputs(self, run: Run) -> None:
        """Log those that `run` lacks, because it is new or was killed before all were logged."""
        params = [Param(key, value) for key, value in self.header["params"].items() if key not in run.data.params]
        if params:
            self.client.log_batch(self.id, params=params)
        inputs = self.header["inputs"]
        if inputs and not run.inputs.dataset_inputs:
            purpose = "training" if self.header["tags"]["protocol"] == "training" else "evaluation"
            datasets = [Dataset(path, digest, "local", json.dumps({"uri": path})) for path, digest in inputs.items()]
            input_tags = [InputTag("mlflow.data.context", purpose)]
            self.client.log_inputs(self.id, [DatasetInput(dataset, input_tags) for dataset in datasets])

    @store.translate_errors()
    def log_metrics(self, *records: Mapping[str, float | None]) -> None:
        """Log the metrics in each of `records` at the step under its key `seen`, or at step 0."""
        timestamp = int(time.time() * 1000)
        new_metrics = []
        for record in records:
            step = int(record.get("seen") or 0)
            values = {key: value for key, value in record.items() if key != "seen" and value is not None}
            self.metrics_by_step.setdefault(step, {}).update(values)
            # A changed value is logged again: the stored one may come from another machine's published record.
            new_metrics += [
                Metric(key, value, timestamp, step)
                for key, value in values.items()
                if not math.isclose(value, self.stored_metrics.get((key, step), math.nan), abs_tol=10**-_EXPORT_DIGITS)
            ]
        if new_metrics:
            self.client.log_batch(self.id, new_metrics)
            self.stored_metrics |= {(metric.key, metric.step): metric.value for metric in new_metrics}

    @store.translate_errors()
    def log_image(self, image: Image.Image, name: str) -> None:
        self.client.log_image(self.id, image, name)

    def mark_finished(self) -> None:
        """Set the status FINISHED, and `ORIGIN_TAG`, which a run of t2f 0.6 lacks."""
        self.client.set_tag(self.id, ORIGIN_TAG, self.origin.value)
        self.client.set_terminated(self.id)


def _find_runs(client: MlflowClient, experiment_id: str, key: str) -> list[Run]:
    return list(client.search_runs([experiment_id], f"tags.key = '{key}'"))


@contextmanager
def record_run(header: RunHeader, record_path: Path) -> Iterator[TrackedRun]:
    """Open the run of `header`, and write its record to `record_path` only if the block succeeds.

    `record_path` is locked meanwhile: DVC's own lock does not cover a stage process that outlives DVC.
    """
    _ACTIVE_RUNS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    run_id_path = _ACTIVE_RUNS_DIRECTORY / compute_digest(record_path.as_posix())
    with FileLock(f"{run_id_path}.lock"), store.translate_errors():
        run = TrackedRun(header)
        _replace_active_run(run, run_id_path)
        try:
            yield run
        except BaseException as error:
            # After a store error, another request would wait for all its retries. A second error must not mask `error`.
            if not run.was_finished and not isinstance(error, store.StoreError | MlflowException):
                with suppress(MlflowException):
                    run.client.set_terminated(run.id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        records = [{"seen": step, **values} for step, values in sorted(run.metrics_by_step.items())]
        write_json(record_path, {"format": FORMAT_VERSION, **header, "records": records})
        run.mark_finished()
        run_id_path.unlink(missing_ok=True)


def _replace_active_run(run: TrackedRun, run_id_path: Path) -> None:
    """Write `run`'s id to `run_id_path`. If another run's id is there and it is still RUNNING, mark it KILLED."""
    previous_id = run_id_path.read_text() if run_id_path.exists() else run.id
    if previous_id != run.id:
        with suppress(MlflowException):  # `previous_id` may belong to another store
            if run.client.get_run(previous_id).info.status == "RUNNING":
                run.client.set_terminated(previous_id, "KILLED")
    write_text(run_id_path, run.id)


@store.translate_errors()
def replay_run(record: RunRecord, origin: RunOrigin = RunOrigin.WORKSPACE) -> None:
    """Load `record` into the current store as a finished run of `origin`. It is idempotent."""
    run = TrackedRun(record, origin)
    run.log_metrics(*record["records"])
    run.mark_finished()


@store.translate_errors()
def import_run(record: RunRecord) -> None:
    """Load the exported `record` into the current store, unless that has a workspace's finished run with its key."""
    client, experiment_id = store.connect_client(record.get("experiment", store.PIPELINE_EXPERIMENT))
    for existing in _find_runs(client, experiment_id, record["key"]):
        if existing.info.status == "FINISHED" and existing.data.tags.get(ORIGIN_TAG) != RunOrigin.IMPORTED:
            return
    replay_run(record, RunOrigin.IMPORTED)


def export_run(run: Run, experiment: str) -> RunRecord:
    """The record of the table row `run` in `experiment`: the inverse of `replay_run`."""
    client = MlflowClient()
    tags = run.data.tags
    records: dict[int, dict[str, float]] = {}
    for (key, step), value in sorted(_get_metric_history(client, run).items()):
        records.setdefault(step, {"seen": step})[key] = round(value, _EXPORT_DIGITS)
    parent = client.get_run(tags["mlflow.parentRunId"])
    return {
        "format": FORMAT_VERSION,
        "stage": tags["stage"],
        "key": tags["key"],
        "experiment": experiment,
        "name": run.info.run_name,
        "parent": {"name": parent.info.run_name, "tags": _select_header_tags(parent.data.tags)},
        "params": dict(sorted(run.data.params.items())),
        "inputs": dict(sorted((entry.dataset.name, entry.dataset.digest) for entry in run.inputs.dataset_inputs)),
        "tags": _select_header_tags(tags),
        "records": [records[step] for step in sorted(records)],
    }


def _get_metric_history(client: MlflowClient, run: Run) -> dict[tuple[str, int], float]:
    """The latest value of each of `run`'s metrics, by key and step, without MLflow's system metrics."""
    keys = [key for key in run.data.metrics if not key.startswith("system/")]
    metrics = [metric for key in keys for metric in client.get_metric_history(run.info.run_id, key)]
    return {(metric.key, metric.step): metric.value for metric in sorted(metrics, key=lambda metric: metric.timestamp)}


def _select_header_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """`tags` without those that MLflow and `TrackedRun` add."""
    added_keys = {"key", ORIGIN_TAG, *(key for key in tags if key.startswith("mlflow."))} - {COMMIT_TAG}
    return {key: tags[key] for key in sorted(tags.keys() - added_keys)}
