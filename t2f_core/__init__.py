"""Chinese text to faces: a plain PyTorch library. Its two entry points load PyTorch only when first used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t2f_core.model import TextToFace
    from t2f_core.stylegan.storage import load_generator

__all__ = ["TextToFace", "load_generator"]

# Libraries read these variables at import time. A value that the user has set takes precedence.
for _name, _value in {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    modules = {"TextToFace": "t2f_core.model", "load_generator": "t2f_core.stylegan.storage"}
    if name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(modules[name]), name)
