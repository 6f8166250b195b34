"""Building a Generator from a file's tensors. Missing and unexpected tensors are both errors."""

from collections.abc import Callable, Iterable
from itertools import count

import torch
from pydantic import ValidationError
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.errors import format_short_repr
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.importers.errors import check_setting
from t2f_core.stylegan.importers.names import NameMap
from t2f_core.stylegan.importers.source import GeneratorSource
from t2f_core.stylegan.networks.generator import Generator


def assemble_generator(source: GeneratorSource) -> Generator:
    """A frozen generator with the weights of `source`."""
    config = _infer_config(source)
    # On the meta device nothing is allocated before the shapes are checked, and no random number is consumed.
    with torch.device("meta"):
        generator = Generator(config)
    names = _map_tensor_names(source, config)
    targets = generator.state_dict()
    _check_complete(source, config, {key: names[key] for key in targets})
    stored_keys = [key for key in targets if names[key] in source.tensors]
    state = {key: _convert_tensor(source, names[key], targets[key]) for key in stored_keys}
    _convert_conventions(state, source, config)

    rng = torch.Generator().manual_seed(0)
    for key, target in targets.items():
        if key not in state:  # noise maps, or the mean w, which is estimated below
            state[key] = torch.randn(target.shape, generator=rng)
    generator.load_state_dict(state, assign=True)
    if source.w_avg not in source.tensors:
        generator.mapping.estimate_w_avg()
        if not generator.mapping.w_avg.isfinite().all():
            raise InputError("its mapping network gives non-finite values")
    return generator.eval().requires_grad_(False)


def _get_last_index(source: GeneratorSource, level: int) -> int:
    """The index of the last layer of the block at `level`, where level 0 is 4 px."""
    return 2 * level + (source.version == 1)


def _has_any_tensor(source: GeneratorSource, names: NameMap) -> bool:
    return any(name in source.tensors for name in names.values())


def _count_modules(source: GeneratorSource, names: Callable[[int], NameMap]) -> int:
    """At least 1, so that a first module that is absent is reported as missing."""
    return next(index for index in count(1) if not _has_any_tensor(source, names(index)))


def _format_names(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return format_short_repr(first) + (f" and {len(others)} more" if others else "")


def _require_tensors(source: GeneratorSource, names: Iterable[str]) -> None:
    if missing := set(names) - source.tensors.keys():
        raise InputError(f"tensors are missing: {_format_names(missing)}")


def _infer_config(source: GeneratorSource) -> GeneratorConfig:
    level_count = _count_modules(source, lambda level: source.layer(_get_last_index(source, level)))
    top = level_count - 1
    has_lower_rgb = any(_has_any_tensor(source, source.rgb(level, top)) for level in range(top))
    if source.version == 2 and top and not has_lower_rgb:
        raise InputError("it has no RGB layers below full size, and only the 'skip' architecture is supported")

    def get_tensors(names: list[str]) -> list[Tensor]:
        _require_tensors(source, names)
        return [source.tensors[name] for name in names]

    dense = get_tensors([source.dense(index)["weight"] for index in range(_count_modules(source, source.dense))])
    biases = get_tensors([source.layer(_get_last_index(source, level))["bias"] for level in range(level_count)])
    check_setting("number of colour channels", get_tensors([source.rgb(top, top)["bias"]])[0].numel(), 3)
    layers = [source.layer(index) for index in range(_get_last_index(source, top) + 1)]
    try:
        config = GeneratorConfig(
            version=source.version,
            channels=tuple(bias.numel() for bias in biases),
            z_dim=dense[0].shape[1],
            hidden_dim=dense[0].shape[0],
            w_dim=dense[-1].shape[0],
            mapping_layers=len(dense),
            noise=any(names["noise.strength"] in source.tensors for names in layers),
            **source.settings,
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"its {first_error['loc'][0]} cannot be used: {first_error['msg']}") from error
    if source.resolution not in (None, config.resolution):
        stated = format_short_repr(source.resolution)
        raise InputError(f"it states {stated} px, but has tensors for {config.resolution} px")
    return config


def _map_tensor_names(source: GeneratorSource, config: GeneratorConfig) -> NameMap:
    """State dict keys -> the file's tensor names. Includes optional keys that this architecture lacks."""
    top = len(config.channels) - 1
    modules = {f"mapping.layers.{index}": source.dense(index) for index in range(config.mapping_layers)}
    modules |= {f"synthesis.layers.{index}": source.layer(index) for index in range(_get_last_index(source, top) + 1)}
    modules |= {f"synthesis.rgb.{_get_last_index(source, level)}": source.rgb(level, top) for level in range(top + 1)}
    names = {f"{module}.{part}": name for module, parts in modules.items() for part, name in parts.items()}
    return names | {"mapping.w_avg": source.w_avg, "synthesis.const": source.const}


def _check_complete(source: GeneratorSource, config: GeneratorConfig, names: NameMap) -> None:
    noise_maps = {key: name for key, name in names.items() if key.endswith("noise.map")}
    optional = {source.w_avg, *(() if _has_any_tensor(source, noise_maps) else noise_maps.values())}
    _require_tensors(source, set(names.values()) - optional)
    # Version 1 keeps the RGB layers of the lower resolutions of progressive growing.
    top = len(config.channels) - 1
    unused_rgb_names = {name for level in range(top) for name in source.rgb(level, top).values()}
    if extra := source.tensors.keys() - names.values() - unused_rgb_names:
        raise InputError(f"tensors are left over, so this is another architecture: {_format_names(extra)}")


def _convert_tensor(source: GeneratorSource, name: str, target: Tensor) -> Tensor:
    """An fp32 copy of the file's tensor, with the shape and strides of `target`."""
    tensor = source.tensors[name]
    subject = f"its tensor {format_short_repr(name)}"
    if tensor.squeeze().shape != tuple(length for length in target.shape if length != 1):
        raise InputError(f"{subject} has shape {list(tensor.shape)}, not {list(target.shape)}")
    if not tensor.is_floating_point():
        raise InputError(f"{subject} holds {tensor.dtype}, not floating-point numbers")
    copy = torch.empty_strided(target.shape, target.stride(), dtype=torch.float32).copy_(tensor.reshape(target.shape))
    if not copy.isfinite().all():
        raise InputError(f"{subject} holds non-finite values")
    return copy


def _convert_conventions(state: dict[str, Tensor], source: GeneratorSource, config: GeneratorConfig) -> None:
    """Convert the style biases and upsampling kernels in `state`, in place, to the conventions of t2f's layers."""
    for key, tensor in state.items():
        if key.endswith("affine.bias"):
            tensor += source.style_offset
    for level in range(1, len(config.channels)):
        if source.flip_from_px is not None and 4 << level >= source.flip_from_px:
            kernel = state[f"synthesis.layers.{_get_last_index(source, level) - 1}.weight"]
            kernel.copy_(kernel.flip(2, 3))
