"""A grid of faces, with each description above its faces and each seed below its face."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import batched, groupby
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from t2f_core.pixels import Pixels

log = logging.getLogger(__name__)

type Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow searches the system's font directories for these names.
_CHINESE_FONT_NAMES = (
    "NotoSansCJK-Regular.ttc",
    "NotoSansCJK-VF.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "DroidSansFallbackFull.ttf",
    "Hiragino Sans GB.ttc",
    "msyh.ttc",
)
_FONT_PX = 14
LINE_PX = 20
_PADDING_PX = 3
_MAX_LINES = 2


class Tile(NamedTuple):
    pixels: Pixels  # [H, W, 3]
    text: str
    seed: int


@cache
def load_chinese_font() -> Font | None:
    """An installed font that has Chinese characters, or None."""
    for name in _CHINESE_FONT_NAMES:
        with suppress(OSError):
            return ImageFont.truetype(name, _FONT_PX)
    return None


def wrap_text(text: str, font: Font, width: int) -> list[str]:
    """`text` in at most two lines of `width` pixels in `font`, ending in an ellipsis if it is truncated."""
    lines = [""]
    for character in " ".join(text.split()):
        if font.getlength(lines[-1] + character) <= width:
            lines[-1] += character
        elif len(lines) < _MAX_LINES:
            lines.append(character)
        else:
            return [*lines[:-1], lines[-1][:-1] + "…"]
    return lines


def draw_labelled_grid(tiles: Sequence[Tile], column_count: int) -> Image.Image:
    """`tiles` of one size in `column_count` columns. Without a Chinese font, non-ASCII texts are numbered instead."""
    font = load_chinese_font()
    texts = list(dict.fromkeys(tile.text for tile in tiles))
    labels = {text: text if font or text.isascii() else f"text {number}" for number, text in enumerate(texts, 1)}
    if list(labels.values()) != texts:
        log.info("The grid numbers its descriptions, since no Chinese font is installed (such as Noto Sans CJK).")
    font = font or ImageFont.load_default(_FONT_PX)
    edge_length = len(tiles[0].pixels)
    rows = list(batched(tiles, column_count, strict=False))
    row_height = (_MAX_LINES + 1) * LINE_PX + edge_length
    image = Image.new("RGB", (column_count * edge_length, len(rows) * row_height), "white")
    draw = ImageDraw.Draw(image)
    for row_index, row in enumerate(rows):
        left = 0
        top = row_index * row_height + _MAX_LINES * LINE_PX
        for text, group in groupby(row, key=lambda tile: tile.text):
            group_tiles = list(group)
            lines = wrap_text(labels[text], font, len(group_tiles) * edge_length - 2 * _PADDING_PX)
            for line_index, line in enumerate(lines, -len(lines)):
                draw.text((left + _PADDING_PX, top + line_index * LINE_PX), line, "black", font)
            for tile in group_tiles:
                image.paste(Image.fromarray(tile.pixels), (left, top))
                seed_label = wrap_text(f"seed {tile.seed}", font, edge_length - _PADDING_PX)[0]
                draw.text((left + _PADDING_PX, top + edge_length), seed_label, "dimgray", font)
                left += edge_length
    return image
