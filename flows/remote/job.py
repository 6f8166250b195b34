"""The entry point of a container's job. It imports no Prefect, which reads its password at import time."""

import os
import re
import sys
from pathlib import Path
from typing import NoReturn

from t2f_core.errors import InputError

SECRETS_FILE_VARIABLE = "T2F_SECRETS_FILE"
HEARTBEAT_SETTINGS = {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30"}  # Prefect's minimum; the timeout must exceed it


def read_secrets(path: Path) -> dict[str, str]:
    """The variables in `path`: a NAME=VALUE on each line, unquoted, as `kubectl create secret` reads them."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', 'not UTF-8')})") from None
    secrets = {}
    for line_number, line in enumerate(map(str.lstrip, lines), 1):
        if match := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", line):
            secrets[match[1]] = match[2]
        elif line and not line.startswith("#"):
            raise InputError(f"{path}: line {line_number} is not NAME=VALUE")
    return secrets


def execute_container_job() -> NoReturn:
    """Replace this process with Prefect's executor, which handles cancellation and reschedules an evicted run."""
    secrets_path = os.environ.get(SECRETS_FILE_VARIABLE)
    env = os.environ | (read_secrets(Path(secrets_path)) if secrets_path else {}) | HEARTBEAT_SETTINGS
    os.execve(sys.executable, [sys.executable, "-P", "-m", "prefect", "flow-run", "execute"], env)
