"""One `t2f serve` process, and the files of `t2f generate` to compare its faces with."""

import json
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from t2f_flows.cli.inference import generate_faces
from tests.support.serve import TEXTS, TIMEOUT_SECONDS

SEEDS = range(5)

# The command line, in a process that rejects and reports every connection beyond loopback.
LOOPBACK_ONLY_CLI = """
import sys

def reject_remote_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        print("beyond loopback:", host, file=sys.stderr, flush=True)
        raise PermissionError(host)

sys.addaudithook(reject_remote_hosts)
from t2f_flows.cli import main
main()
"""


@pytest.fixture(scope="package")
def generated(tmp_path_factory):
    """The files that `t2f generate` writes, by text and seed."""
    out = tmp_path_factory.mktemp("generated")
    generate_faces(out, TEXTS, n=len(SEEDS))
    rows = map(json.loads, (out / "faces.jsonl").read_bytes().splitlines())
    return {(row["text"], row["seed"]): (out / row["file"]).read_bytes() for row in rows}


@pytest.fixture(scope="package")
def server(generated, tmp_path_factory):
    """A `t2f serve` process. It starts after `generated`, which downloads the text model."""
    directory = tmp_path_factory.mktemp("directory")
    log = tmp_path_factory.mktemp("log") / "errors"
    env = os.environ | {"TMPDIR": str(directory), "GRADIO_TEMP_DIR": str(directory / "gradio")}
    command = [sys.executable, "-c", LOOPBACK_ONLY_CLI, "serve", "--port", "0"]
    with (
        log.open("w") as log_file,
        subprocess.Popen(
            command, cwd=directory, env=env, stdout=subprocess.PIPE, stderr=log_file, text=True
        ) as process,
    ):
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert url, log.read_text()
            with httpx.Client(base_url=url[0], timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                config = client.get("/config").json()
                yield SimpleNamespace(url=url[0], client=client, config=config, directory=directory)
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
    assert not re.search("beyond loopback|Traceback", log.read_text()), log.read_text()
    assert [path for path in directory.rglob("*") if path.is_file()] == []
