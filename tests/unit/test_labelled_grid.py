import numpy as np
from PIL import ImageFont

from t2f_core import labelled_grid
from t2f_core.labelled_grid import LINE_PX, Tile, draw_labelled_grid, wrap_text

FACE = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
FACE_ROWS = slice(2 * LINE_PX, 2 * LINE_PX + 128)


def draw_grid(*labels, column_count=2):
    return np.asarray(draw_labelled_grid([Tile(FACE, text, seed) for text, seed in labels], column_count))


def test_the_text_changes_only_the_band_above_and_the_seed_only_the_band_below():
    grid = draw_grid(("a man", 0), ("a man", 1))
    np.testing.assert_array_equal(grid[FACE_ROWS], np.hstack([FACE, FACE]))
    rows, _, _ = np.nonzero(grid != draw_grid(("a woman", 0), ("a woman", 1)))
    assert rows.max() < FACE_ROWS.start
    rows, columns, _ = np.nonzero(grid != draw_grid(("a man", 0), ("a man", 7)))
    assert rows.min() >= FACE_ROWS.stop
    assert columns.min() >= 128


def test_a_long_text_is_truncated_to_two_lines_within_the_width():
    font = ImageFont.load_default(14)
    lines = wrap_text("short\nhair " * 200, font, 120)
    assert len(lines) == 2
    assert lines[0].startswith("short hair")
    assert lines[1].endswith("…")
    assert font.getlength(lines[0]) <= 120


def test_chinese_texts_are_numbered_without_a_chinese_font(monkeypatch):
    monkeypatch.setattr(labelled_grid, "load_chinese_font", lambda: None)
    np.testing.assert_array_equal(draw_grid(("男人", 0), ("女人", 0)), draw_grid(("text 1", 0), ("text 2", 0)))
