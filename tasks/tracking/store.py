"""The MLflow store: `MLFLOW_TRACKING_URI`, else `mlflow.db` in the workspace."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from t2f_core.errors import InputError
from t2f_core.io.files import write_atomically
from t2f_tasks.tracking.local_store import get_database_path, repair_artifact_paths
from t2f_tasks.tracking.urls import check_tracking_uri, remove_credentials
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.experiment_copy import get_workspace_root

PIPELINE_EXPERIMENT = "t2f/pipeline"
MODEL_NAME = "t2f"

log = logging.getLogger(__name__)

_INPUT_ERROR_CODES = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST")
_AUTHENTICATION_STATUSES = (401, 403)


class StoreError(OSError):
    """A possibly transient failure of the store, such as an unreachable server or a full disk."""


class _RetryLogHandler(logging.Handler):
    """Logs a warning for each retry: MLflow's client silently retries an unreachable server for about 4 minutes."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Retrying") and "mlflow" in record.getMessage():
            log.warning("Waiting for the MLflow server at %s", get_redacted_uri())


logging.getLogger("urllib3.connectionpool").addHandler(_RetryLogHandler(logging.WARNING))
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it logs exceptions that it also raises


def get_tracking_uri() -> str:
    """The store's URI. In an experiment's temporary copy, a relative SQLite path starts at the original workspace."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    file = get_database_path(uri)
    return f"sqlite:///{get_workspace_root() / file}" if file else uri


def get_redacted_uri() -> str:
    """The store's URI without credentials."""
    return remove_credentials(get_tracking_uri())


@contextmanager
def translate_errors(subject: str | None = None) -> Iterator[None]:
    """Convert the store's exceptions to one-line errors: InputError for a rejected request, StoreError otherwise.

    `subject` is a URI from the user. MLflow has no error code for a malformed URI, so any non-I/O error counts as one.
    """
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, shutil.Error) as error:
        if isinstance(error, MlflowException) and error.get_http_status_code() in _AUTHENTICATION_STATUSES:
            advice = "set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
            raise InputError(f"{get_redacted_uri()}: the MLflow server refused access; {advice}") from error
        chain = list(_iterate_causes(error))
        is_io_error = any(isinstance(link, OSError | SQLAlchemyError | sqlite3.Error) for link in chain)
        is_rejected = getattr(error, "error_code", None) in _INPUT_ERROR_CODES or (subject and not is_io_error)
        # The message of the SQLite or OS error is more specific than those of the exceptions that wrap it.
        cause = next((link for link in chain if isinstance(link, sqlite3.Error) or getattr(link, "errno", None)), error)
        is_list = isinstance(cause, shutil.Error) and isinstance(cause.args[0], list)
        message = " ".join(f"{subject or get_tracking_uri()}: {cause.args[0][0][-1] if is_list else cause}".split())
        raise (InputError if is_rejected else StoreError)(remove_credentials(message)) from error


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def require_store(subject: str) -> None:
    """Set the tracking URI for reading. Raises InputError, naming `subject`, in place of creating a SQLite file."""
    uri = get_tracking_uri()
    check_tracking_uri(uri)
    if file := get_database_path(uri):
        if not file.exists():
            advice = "run this in a workspace, or set MLFLOW_TRACKING_URI"
            raise InputError(f"{subject}: there is no MLflow store here; {advice}")
        if os.access(file, os.W_OK):
            with translate_errors():
                repair_artifact_paths(file)
    mlflow.set_tracking_uri(uri)


def create_lock(name: str = "mlflow") -> FileLock:
    """The workspace's file lock `name`, which makes a find-or-create of a run or version atomic."""
    lock_directory = get_workspace_root() / paths.LOCAL
    lock_directory.mkdir(exist_ok=True)
    return FileLock(lock_directory / f"{name}.lock")


@translate_errors()
def connect_client(experiment: str = PIPELINE_EXPERIMENT) -> tuple[MlflowClient, str]:
    """A client of the current store, and the id of `experiment`. Both are created if they are missing."""
    uri = get_tracking_uri()
    check_tracking_uri(uri)
    workspace_root = get_workspace_root()
    # A database store puts artifacts under the directory that is current when it is first opened.
    in_workspace_root = nullcontext() if workspace_root == Path.cwd() else chdir(workspace_root)
    with create_lock(), in_workspace_root:
        mlflow.set_tracking_uri(uri)
        if file := get_database_path(uri):
            _create_database(file)
            repair_artifact_paths(file)
        return MlflowClient(), mlflow.set_experiment(experiment).experiment_id


def _create_database(file: Path) -> None:
    """Create `file` atomically: MLflow cannot open a database whose schema migrations were interrupted."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not file.exists() or not file.stat().st_size:
            with write_atomically(file.resolve()) as temporary:
                MlflowClient(f"sqlite:///{temporary}").search_experiments(max_results=1)
