"""Runs the reviewers' commands in docs/pipeline.md and docs/studies.md as a reader would."""

import json
import os
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version

import yaml

from t2f_tasks.workspace.params import load_params
from tests.support.paths import ROOT
from tests.support.workspaces import parse_executed_stages, run_command

_TERMINAL_WIDTH = 100
_CURVE_PATTERN = r'"values": \[\{"examples_seen": [^]]+]}, "title": \{"text": "([^"]+)"'  # a plot that has points
_GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "Reviewer", "EMAIL": "reviewer@localhost"}.items()
}


def read_commands(page, section):
    """The argument lists of the shell commands under the heading `section` of docs/`page`."""
    sections = re.split(r"^##? ", (ROOT / "docs" / page).read_text(encoding="utf-8"), flags=re.MULTILINE)
    (text,) = (text for text in sections if text.startswith(f"{section}\n"))
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def check_dvc_commands(clone, cache_directory):
    """Run the commands of "Reviewing with DVC" in `clone`, a fresh clone of a finished workspace, and check them.

    After `dvc pull`, the clone gets the rest of the DVC cache `cache_directory`, so that experiments can reuse it.
    """
    outputs = {}
    pages = {}
    for command in read_commands("pipeline.md", "Reviewing with DVC"):
        name = " ".join(command[:4] if command[1:3] == ["exp", "run"] else command[:3])
        outputs[name] = run_command(*command, cwd=clone, env=_GIT_IDENTITY).stdout
        if name == "dvc repro --dry":
            assert not (clone / "artifacts").exists()
        elif name == "dvc pull --run-cache":
            shutil.copytree(cache_directory, clone / ".dvc/cache", copy_function=_copy_missing_file, dirs_exist_ok=True)
        elif name == "dvc exp run --temp":
            with closing(sqlite3.connect(clone / "mlflow.db")) as connection:  # the copy logs to the clone's store
                assert connection.execute("SELECT COUNT(*) FROM model_versions").fetchone() == (2,)
        elif name == "dvc metrics show":
            summary = json.loads((clone / "reports/summary.json").read_bytes())
        elif name.startswith("dvc plots"):
            pages[name] = (clone / "dvc_plots/index.html").read_text(encoding="utf-8")

    assert outputs["t2f --version"] == f"t2f {version('t2f')}\n"
    assert {"link", "generator", "report"} <= parse_executed_stages(outputs["dvc repro --dry"])
    assert max(map(len, outputs["dvc metrics show"].splitlines())) <= _TERMINAL_WIDTH
    assert str(summary["flow"]["fid"]) in outputs["dvc metrics show"].split()
    curve_titles = re.findall(_CURVE_PATTERN, pages["dvc plots show"])
    assert {"Labeller", "Text encoder", "Paper mapper", "Flow mapper"} <= set(curve_titles)
    assert '"rev": "HEAD"' in pages["dvc plots diff"]

    executed = parse_executed_stages(outputs["dvc exp run --temp"])
    assert "register" in executed
    assert executed <= {"link", "code", "register", "report"}
    rows = {match[1]: match[0].split() for match in re.finditer(r"\[([\w-]+)\].*", outputs["dvc exp show"])}
    assert rows.keys() == {"strict", "grid-1", "grid-2", "in-place"}
    assert "artifacts/" not in outputs["dvc exp show"]
    assert "1.05" in rows["strict"]
    assert "paper.fid" in outputs["dvc metrics diff"]
    assert "flow.fid" not in outputs["dvc metrics diff"]

    def read_mapper_outputs(experiment):
        (revision,) = re.findall(rf"(\w+) \[{experiment}\]", outputs["dvc exp show"])
        lock = yaml.safe_load(run_command("git", "show", f"{revision}:dvc.lock", cwd=clone).stdout)
        return lock["stages"]["train_mapper@paper"]["outs"]

    assert read_mapper_outputs("strict") == read_mapper_outputs("grid-1") != read_mapper_outputs("grid-2")
    assert read_mapper_outputs("grid-2") == read_mapper_outputs("in-place")
    params = load_params(clone / "params.yaml")
    assert (params.gate.max_fid_ratio, params.train_mapper.paper.gamma) == (1.05, 1.0)


def _copy_missing_file(source, target):
    if not os.path.exists(target):  # DVC's cache files are read-only
        shutil.copy2(source, target)
