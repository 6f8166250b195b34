"""Settings that a state dict does not record: inferred from the weights, given by the user, or else an error."""

import math
from dataclasses import replace
from itertools import count, takewhile

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.stylegan.importers.source import GeneratorSource
from t2f_core.stylegan.networks.generator import Generator

_MAPPING_RATES = (0.01, 0.1, 1.0, 0.001)  # the first is the default
_MAX_DRIFT = 1.15  # the factor by which training may have changed the mapping weights' scale
_MIN_EQUALISED_RMS = 0.25
_ADA_CLAMP = 256.0


def complete_settings(source: GeneratorSource, mapping_rate: float | None, conv_clamp: float | None) -> GeneratorSource:
    """`source` with its unrecorded settings taken from `mapping_rate` and `conv_clamp` (0 for none), or inferred."""
    settings = dict(source.settings)
    if "mapping_rate" in source.unrecorded:
        _check_equalised(source)
        settings["mapping_rate"] = _infer_mapping_rate(source) if mapping_rate is None else mapping_rate
    if "clamp" in source.unrecorded and conv_clamp is not None:
        settings["clamp"] = conv_clamp or None
    return replace(source, settings=settings)


@torch.no_grad()
def check_clamp_is_irrelevant(generator: Generator) -> None:
    """Raise InputError if `generator`, which has no clamp, outputs different images with NVlabs' usual `conv_clamp`."""
    with torch.device("meta"):
        clamped = Generator(generator.config.model_copy(update={"clamp": _ADA_CLAMP}))
    clamped.load_state_dict(generator.state_dict(), assign=True)
    z = torch.randn(4, generator.config.z_dim, generator=torch.Generator().manual_seed(0))
    if not torch.allclose(generator(z), clamped.eval().requires_grad_(False)(z), atol=1e-3):
        raise InputError(
            "it does not record conv_clamp, which changes its images; convert it with "
            f"`t2f import-generator --conv-clamp VALUE` ({_ADA_CLAMP:g} by default in ADA training, 0 for none)"
        )


def _compute_rms(tensors: list[Tensor]) -> float:
    """The root mean square of all elements; NaN if there are none."""
    element_count = sum(tensor.numel() for tensor in tensors)
    square_sum = sum(tensor.double().square().sum().item() for tensor in tensors)
    return math.sqrt(square_sum / element_count) if element_count else math.nan


def _check_equalised(source: GeneratorSource) -> None:
    """With the equalised learning rate, convolution weights start at N(0, 1); without it, near 1 / sqrt(fan_in)."""
    weights = [tensor for name, tensor in source.tensors.items() if name.endswith("weight")]
    rms = _compute_rms([tensor for tensor in weights if tensor.ndim >= 4 and tensor.shape[-2:] == (3, 3)])
    if rms < _MIN_EQUALISED_RMS:
        raise InputError(
            f"its convolution weights have a standard deviation of {rms:.2g}, "
            "and only weights stored for the equalised learning rate (use_wscale) are supported"
        )


def _infer_mapping_rate(source: GeneratorSource) -> float:
    """Mapping weights start at N(0, 1 / rate), and training barely changes that scale."""
    names = takewhile(source.tensors.__contains__, (source.dense(index)["weight"] for index in count()))
    weights = [source.tensors[name] for name in names]
    rms = _compute_rms(weights)
    if not math.isfinite(rms):
        return _MAPPING_RATES[0]  # `assemble_generator` names the tensor that is missing or not finite
    sampling_error = 4 / math.sqrt(sum(tensor.numel() for tensor in weights))
    tolerance = _MAX_DRIFT * math.exp(sampling_error)
    for rate in _MAPPING_RATES:
        if 1 / tolerance <= rms * rate <= tolerance:
            return rate
    raise InputError(
        f"it does not record the mapping's learning-rate factor, and its weights' standard deviation, {rms:.3g}, "
        "matches no usual one; convert it with `t2f import-generator --mapping-rate FACTOR`"
    )
