"""Runs the examples in docs/analysing.md as a reader would, and checks their answers."""

import io
import json
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.support.paths import ROOT
from tests.support.workspaces import run_command

WORKSPACE_SECTION = "A workspace's results"
CHECKOUT_SECTION = "The paper's tables"


def read_examples():
    """The code blocks of the guide as (language, code) pairs, by the heading of their section."""
    sections = re.split(r"^## ", (ROOT / "docs/analysing.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {
        text.splitlines()[0]: re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL) for text in sections
    }


def run_examples(section, cwd):
    """Run the examples of `section` in `cwd`. Returns the outputs by command, and those of the Python blocks."""
    examples = [
        (language, part)
        for language, code in read_examples()[section]
        for part in (code.splitlines() if language == "sh" else [code])
    ]
    runner_path = Path(__file__).with_name("forked_examples.py")
    outputs = run_command(sys.executable, "-P", runner_path, json.dumps(examples), cwd=cwd).stdout.split("\0")[:-1]
    results = list(zip(examples, outputs, strict=True))
    return (
        {code: output for (language, code), output in results if language == "sh"},
        [output for (language, _), output in results if language == "python"],
    )


def run_workspace_examples(clone):
    """Run the workspace examples in `clone`, a fresh clone of a finished workspace with a default DVC remote."""
    outputs, (comparison_query, metric_query) = run_examples(WORKSPACE_SECTION, clone)
    metrics = json.loads((clone / "reports/metrics.json").read_bytes())
    scores = {
        name: {score["metric"]: score["value"] for score in splits["test"].values()}
        for name, splits in metrics["mappers"].items()
    }
    registry = json.loads((clone / "artifacts/register/registry.json").read_bytes())
    systems = {candidate["version"]: name for name, candidate in registry["candidates"].items()}
    champion_fid = scores[systems[registry["champion"]]]["fid"]
    assert registry["champion_change"]["new"] == registry["champion"]

    comparison = _parse_markdown(outputs["t2f tables mappers"]).set_index("metric")
    assert comparison.index.tolist() == ["fid", "adherence", "r_precision"]
    for metric, (flow, paper, difference, low, high, _) in comparison.iterrows():
        expected = [scores["flow"][metric], scores["paper"][metric], scores["flow"][metric] - scores["paper"][metric]]
        assert [flow, paper, difference] == pytest.approx(expected, abs=0.06 if metric == "fid" else 1e-3)
        assert low < difference < high
    assert float(comparison_query.split()[-3]) == pytest.approx(
        scores["flow"]["fid"] - scores["paper"]["fid"], abs=0.01
    )

    last_change = _parse_markdown(outputs["t2f tables champions"]).iloc[-1]
    assert (last_change["version"], last_change["by"]) == (registry["champion"], "gate")
    assert last_change["test_fid"] == pytest.approx(champion_fid, abs=0.06)
    versions = pd.read_csv(io.StringIO(outputs["t2f tables versions --format csv"])).set_index("version")
    assert versions["test_fid"].to_dict() == {version: scores[name]["fid"] for version, name in systems.items()}

    stages = yaml.safe_load((clone / "dvc.lock").read_bytes())["stages"]
    digests = {file["path"]: file["md5"] for stage in stages.values() for file in stage.get("deps", [])}
    lineage = pd.read_csv(io.StringIO(outputs["t2f tables lineage --model-version 2 --format csv"]))
    files = lineage[~lineage["kind"].isin(["version", "parameter"])].set_index("name")["value"].to_dict()
    assert files.items() <= digests.items()
    assert files.keys() >= {"data", "artifacts/code/generator.txt", f"artifacts/train_mapper/{systems[2]}"}
    assert f"artifacts/code/train_mapper@{systems[1]}.txt" not in files
    batch_size = stages["train_text"]["params"]["params.yaml"]["train_text"]["batch"]
    assert lineage.set_index("name").loc["train_text.batch", "value"] == str(batch_size)
    assert digests[f"artifacts/train_mapper/{systems[registry['champion']]}"] in outputs["t2f tables lineage"]

    assert metric_query.split()[-3:] == [str(registry["champion"]), str(champion_fid), digests["data"]]
    assert [line.split()[1] for line in metric_query.splitlines()[1:3]] == sorted(
        scores, key=lambda n: scores[n]["fid"]
    )


def _parse_markdown(text):
    header, _, *rows = (line.strip("| ").replace(" | ", "\t") for line in text.splitlines() if line.startswith("|"))
    return pd.read_csv(io.StringIO("\n".join([header, *rows])), sep="\t")
