"""The examples of docs/analysing.md that run in the checkout. test_pipeline.py runs those for a workspace."""

import pandas as pd
import pytest

from tests.support.analysts_guide import CHECKOUT_SECTION, WORKSPACE_SECTION, read_examples, run_examples
from tests.support.paths import ROOT
from tests.support.workspaces import run_command


def test_every_example_is_in_a_section_that_a_test_runs():
    examples = {section: blocks for section, blocks in read_examples().items() if blocks}
    assert examples.keys() == {WORKSPACE_SECTION, CHECKOUT_SECTION}
    assert {language for blocks in examples.values() for language, _ in blocks} == {"sh", "python"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the source tree is not a git checkout")
def test_examples_reproduce_the_committed_tables_in_a_fresh_clone(tmp_path):
    clone = tmp_path / "clone"
    run_command("git", "clone", "-q", "--shared", ROOT, clone, cwd=tmp_path)
    outputs, (query_output,) = run_examples(CHECKOUT_SECTION, clone)
    results = clone / "docs/results"
    assert all(f"### Table {number}" in outputs["t2f tables"] for number in range(1, 5))
    assert r"\begin{tabular}" in outputs["t2f tables table1 --format latex"]
    assert outputs["t2f tables table4 --format csv"] == (results / "table4.csv").read_text(encoding="utf-8")
    exported = sorted((clone / "exported").glob("*.csv"))
    assert [path.stem for path in exported] == ["figure4", "table1", "table2", "table3", "table4"]
    assert all(path.read_bytes() == (results / path.name).read_bytes() for path in exported)
    table = pd.read_csv(results / "table1.csv").query("dataset == 'coco'").set_index("system")
    printed = [line.split() for line in query_output.splitlines()[1:]]
    accuracies = {" ".join(words[1:-2]): float(words[-2]) for words in printed}
    assert accuracies == pytest.approx(table["acc"].to_dict(), abs=1e-4)
