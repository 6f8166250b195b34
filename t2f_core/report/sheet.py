"""A sheet of several systems' faces for the same captions."""

from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

_GAP_PX = 2
_HEADER_PX = 18
_FONT_PX = 13


def build_comparison_sheet(strips: Mapping[str, Image.Image]) -> Image.Image:
    """A labelled row per system in `strips`, each a horizontal strip of square faces. Columns are numbered from 1."""
    font = ImageFont.load_default(_FONT_PX)
    width, size = next(iter(strips.values())).size
    left = round(max(map(font.getlength, strips))) + _FONT_PX
    stride = size + _GAP_PX
    sheet = Image.new("RGB", (left + width // size * stride, _HEADER_PX + len(strips) * stride), "white")
    canvas = ImageDraw.Draw(sheet)
    for column in range(width // size):
        canvas.text((left + column * stride + size / 2, _HEADER_PX / 2), str(column + 1), "black", font, "mm")
    for row, (name, strip) in enumerate(strips.items()):
        canvas.text((_GAP_PX, _HEADER_PX + row * stride + size / 2), name, "black", font, "lm")
        for column in range(width // size):
            face = strip.crop((column * size, 0, (column + 1) * size, size))
            sheet.paste(face, (left + column * stride, _HEADER_PX + row * stride))
    return sheet
