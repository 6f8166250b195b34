"""The corpus of free-form descriptions, with one `text | labels` on each line. The text has span markup."""

from collections.abc import Iterator
from pathlib import Path

from t2f_core.data.grammar.labels import LabeledCaption, parse_labels
from t2f_core.data.grammar.spans import parse_spans


def read_corpus_lines() -> Iterator[tuple[str, str]]:
    """Each description's markup and label notation, in file order."""
    for path in sorted(Path(__file__).parent.glob("free_form*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if not line.strip() or line.startswith("# "):
                continue
            markup, separator, notation = line.rpartition("|")
            if not separator:
                raise ValueError(f"{path.name}: no labels on {line!r}")
            yield markup.strip(), notation


def load_free_form_captions() -> list[LabeledCaption]:
    """Every model-written, model-labelled description, in file order."""
    return [
        LabeledCaption(parse_spans(markup)[0], dict(parse_labels(labels))) for markup, labels in read_corpus_lines()
    ]
