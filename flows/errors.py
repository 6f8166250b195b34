"""The errors of a run, and the JSON record in which a `t2f` subprocess passes its error to its parent."""

import json
import os
from pathlib import Path

from t2f_core.errors import InputError

ERROR_FILE_VARIABLE = "T2F_ERROR_FILE"


class StageError(RuntimeError):
    """A stage, or a git or DVC operation, failed for a reason that may be transient. It is retried."""


class StageCancelledError(RuntimeError):
    """A stage's flow run was cancelled or deleted, or its parent has ended. It is not retried."""


def write_error_record(message: str, is_input_error: bool) -> bool:
    """Pass `message` and `is_input_error` to the parent process, if it named a file. Returns whether that succeeded."""
    try:
        record = {"message": message, "is_input_error": is_input_error}
        Path(os.environ[ERROR_FILE_VARIABLE]).write_text(json.dumps(record))
    except KeyError, OSError:
        return False
    return True


def read_error_record(path: Path) -> InputError | StageError | None:
    """The error that a subprocess wrote to `path`, or None if there is no complete record."""
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    error_class = InputError if record["is_input_error"] else StageError
    return error_class(record["message"])
