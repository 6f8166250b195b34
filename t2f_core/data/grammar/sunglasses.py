"""Adds a Sunglasses label to training captions, since CelebA has one label for all glasses."""

import re

from t2f_core.data.grammar.labels import LabeledCaption

_SUNGLASSES_PATTERN = re.compile(
    "墨[镜鏡]|太[阳陽]眼?[镜鏡]|蛤蟆镜|黑超|雷朋|茶色眼?镜|偏光|sunglass|shades|aviator|🕶|😎", re.IGNORECASE
)


def add_sunglasses_label(caption: LabeledCaption) -> LabeledCaption:
    """If `caption` states Eyeglasses, set Sunglasses by keyword. Users' prompts are never matched this way."""
    if not caption.labels.get("Eyeglasses"):
        return caption
    return LabeledCaption(caption.text, caption.labels | {"Sunglasses": bool(_SUNGLASSES_PATTERN.search(caption.text))})
