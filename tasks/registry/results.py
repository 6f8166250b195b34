"""Publishing of finished results to an MLflow store."""

from collections.abc import Sequence
from pathlib import Path

from t2f_core.data.readers.text import read_lines
from t2f_core.errors import InputError
from t2f_tasks.registry import versions
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.tracking import store
from t2f_tasks.tracking.record import RunRecord, parse_record, read_record
from t2f_tasks.tracking.runs import import_run, replay_run
from t2f_tasks.workspace import paths


def publish_results(directory: Path | None) -> int:
    """Load the runs exported to `directory` or, for None, this workspace's runs and models. Returns the run count.

    All records are validated before any is loaded.
    """
    if directory:
        exports = sorted(directory.glob("*.runs.jsonl"))
        records = [parse_record(line, path) for path in exports for line in read_lines(path)]
        if not records:
            raise InputError(f"{directory}: holds no *.runs.jsonl; `t2f tables --out DIR` writes them")
        for record in records:
            import_run(record)
        return len(records)
    records = read_workspace_records()
    if not records:
        raise InputError(f"{Path.cwd()}: holds no finished stage; use `t2f run` or `dvc pull`, or name a directory")
    candidates = Candidate.load_all()
    for record in records:
        replay_run(record)
    _publish_models(candidates)
    return len(records)


def read_workspace_records() -> list[RunRecord]:
    """The run records among the current workspace's outputs."""
    files = [*paths.LOGS.glob("[a-z]*.json"), *paths.STUDY_OUTPUTS.glob("*/*/log.json")]
    files += paths.STUDY_OUTPUTS.glob("*/curves.json")
    files += (path for path in paths.ARTIFACTS.rglob("*.row.json") if not path.name.startswith("."))
    return [read_record(path) for path in sorted(files)]


@store.translate_errors()
def _publish_models(candidates: Sequence[Candidate]) -> None:
    """Register and gate those `candidates` that the store has not gated, as the `register` stage does."""
    client, _ = store.connect_client()
    matches = [(candidate, versions.find_version(client, candidate)) for candidate in candidates]
    pending = [candidate for candidate, version in matches if version is None or "gate_terms" not in version.tags]
    if pending:
        from t2f_tasks.registry.promotion import register_candidates

        register_candidates(client, pending)
