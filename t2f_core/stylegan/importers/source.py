"""The result of each format's reader: the file's tensors, and the map from t2f's tensor names to the file's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.errors import check_size, format_short_repr
from t2f_core.io.stubs import NumpyArray, TorchTensor
from t2f_core.stylegan.importers.names import NameMap

Tensors = dict[str, Tensor]

FILTER_TAPS = {1: [1, 2, 1], 2: [1, 3, 3, 1]}  # by StyleGAN version
FUSED_FROM_PX = 128  # StyleGAN 1 upsamples with a transposed convolution from here, which mirrors the kernel


@dataclass(frozen=True)
class GeneratorSource:
    version: Literal[1, 2]
    tensors: Tensors  # dense weights [out, in], convolutions [out, in, k, k]; axes of length 1 may be anywhere
    w_avg: str
    const: str
    dense: Callable[[int], NameMap]
    layer: Callable[[int], NameMap]
    rgb: Callable[[int, int], NameMap]  # (level, top level), where level 0 is 4 px
    flip_from_px: int | None = None  # upsampling kernels from this size up are stored mirrored
    style_offset: float = 0.0  # added to style biases
    resolution: int | None = None  # None if the file does not record it
    settings: dict[str, Any] = field(default_factory=dict)  # GeneratorConfig fields that shapes do not determine
    unrecorded: tuple[str, ...] = ()  # such fields that the format allows to vary, but does not store
    assumptions: str = ""  # assumed upstream defaults, which the file and its weights cannot confirm


def to_tensors(stored: Mapping[str, object]) -> Tensors:
    tensors = {}
    byte_count = 0
    for name, value in stored.items():
        if isinstance(value, TorchTensor | NumpyArray):
            tensors[name] = value.to_tensor()
        elif isinstance(value, Tensor | float):
            tensors[name] = torch.as_tensor(value)
        else:
            raise InputError(f"its entry {format_short_repr(name)} is not a tensor")
        byte_count += tensors[name].numel() * torch.float32.itemsize
        check_size(byte_count, "its generator in fp32")
    return tensors


def find_state_dict(content: object, keys: tuple[str, ...], name_prefixes: tuple[str, ...]) -> Tensors | None:
    """The state dict under the first of `keys`, or `content` itself, if a name has one of `name_prefixes`."""
    if not isinstance(content, dict):
        return None
    state = next((content[key] for key in keys if content.get(key) is not None), content)
    if not isinstance(state, dict):
        return None
    # DataParallel adds the prefix.
    state = {name.removeprefix("module."): value for name, value in state.items() if isinstance(name, str)}
    return to_tensors(state) if any(name.startswith(name_prefixes) for name in state) else None


def pop_filters(tensors: Tensors, suffix: str, version: int, kernel_sum: float) -> None:
    """Remove the low-pass filters, named with `suffix`, from `tensors`. They must be `version`'s standard filter."""
    taps = FILTER_TAPS[version]
    weights = torch.tensor(taps) / sum(taps)
    expected = torch.outer(weights, weights) * kernel_sum
    for name in [name for name in tensors if name.endswith(suffix)]:
        kernel = tensors.pop(name)
        if kernel.shape[-2:] != expected.shape or not torch.allclose(kernel.float(), expected):
            raise InputError(f"its filter {format_short_repr(name)} is not {taps}, the only supported one")


def pop_lod(tensors: Tensors, name: str) -> None:
    """Remove progressive growing's level of detail, `name`, from `tensors`. It must be 0 (fully grown)."""
    lod = tensors.pop(name).item() if name in tensors else 0
    if lod != 0:
        raise InputError(f"the generator is not fully grown (lod is {lod:g}, not 0)")
