"""The table in docs/paper.md names every equation, and only code and tests that exist."""

import pkgutil
import re

import pytest

from tests.support.paths import ROOT

TESTS = ROOT / "tests/unit"
PAGE = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
SECTION = PAGE.partition("## Equations")[2].partition("\n## ")[0]
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in SECTION.splitlines() if line.startswith("|")][2:]


def test_every_equation_has_one_row():
    assert [int(number) for row in ROWS for number in re.findall(r"\d+", row[0])] == list(range(1, 22))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_the_named_code_and_tests_exist(row):
    functions, tests = (re.findall("`(.+?)`", cell) for cell in row[2:4])
    assert functions and tests
    for name in functions:
        assert callable(pkgutil.resolve_name(f"t2f_core.{name}"))
    for module, name in (test.split("::") for test in tests):
        assert f"\ndef {name}(" in (TESTS / f"test_equations_{module}.py").read_text(encoding="utf-8")
