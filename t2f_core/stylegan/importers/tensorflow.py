"""Pickles of NVlabs/stylegan, stylegan2 and stylegan2-ada, which were written with TensorFlow."""

from typing import Any

from t2f_core.errors import InputError
from t2f_core.io.errors import format_short_repr
from t2f_core.io.stubs import TensorFlowNetwork
from t2f_core.stylegan.importers.errors import check_setting, reject_conditional
from t2f_core.stylegan.importers.names import NameMap, map_modulated_layer, map_noise, map_weight_and_bias
from t2f_core.stylegan.importers.source import FILTER_TAPS, FUSED_FROM_PX, GeneratorSource, Tensors, pop_lod, to_tensors

# A file records only the options that its training run passed. These defaults are the only supported values.
_SUPPORTED_OPTIONS = {
    "architecture": "skip",
    "nonlinearity": "lrelu",
    "mapping_nonlinearity": "lrelu",
    "normalize_latents": True,
    "use_wscale": True,
    "use_styles": True,
    "const_input_layer": True,
    "use_pixel_norm": False,
    "use_instance_norm": True,
    "blur_filter": FILTER_TAPS[1],
    "resample_kernel": FILTER_TAPS[2],
}
_FUSED_FROM_PX = {"auto": FUSED_FROM_PX, True: 0, False: None}  # by the option `fused_scale`


def detect_source(content: object) -> GeneratorSource | None:
    network = content[-1] if isinstance(content, tuple | list) and content else content
    if not isinstance(network, TensorFlowNetwork) or "synthesis" not in network.get("components", ()):
        return None
    if network["version"] not in range(2, 6):
        version = format_short_repr(network["version"])
        raise InputError(f"its network has format version {version}, and only 2 to 5 are known")
    components = {f"{name}/": component for name, component in network["components"].items()} | {"": network}
    options = {name: value for component in components.values() for name, value in component["static_kwargs"].items()}
    tensors = _read_tensors(components)
    reject_conditional(options.get("label_size") or any(name.startswith("mapping/Label") for name in tensors))
    for name, supported in _SUPPORTED_OPTIONS.items():
        check_setting(name, options.get(name, supported), supported)
    pop_lod(tensors, "lod")
    pop_lod(tensors, "synthesis/lod")

    is_version_1 = any("/StyleMod/" in name for name in tensors)
    settings = {"mapping_rate": options["mapping_lrmul"]} if "mapping_lrmul" in options else {}
    return GeneratorSource(
        version=1 if is_version_1 else 2,
        tensors=tensors,
        w_avg="dlatent_avg",
        const="synthesis/4x4/Const/const",
        dense=lambda index: map_weight_and_bias(f"mapping/Dense{index}/"),
        layer=_map_adain_layer if is_version_1 else _map_version_2_layer,
        rgb=_map_plain_rgb if is_version_1 else _map_modulated_rgb,
        flip_from_px=_FUSED_FROM_PX[options.get("fused_scale", "auto")] if is_version_1 else 0,
        style_offset=0 if is_version_1 else 1,
        resolution=options.get("resolution"),
        settings=settings | {"clamp": None if is_version_1 else options.get("conv_clamp")},
    )


def _read_tensors(components: dict[str, Any]) -> Tensors:
    """All variables, with weights transposed from [in, out] and [k, k, in, out] to PyTorch's order."""
    stored = {scope + name: value for scope, component in components.items() for name, value in component["variables"]}
    tensors = to_tensors(stored)
    for name, tensor in tensors.items():
        if name.endswith("weight") and tensor.ndim in (2, 4):
            tensors[name] = tensor.T if tensor.ndim == 2 else tensor.permute(3, 2, 0, 1)
    return tensors


def _get_scope(position: int) -> str:
    """`position` 0 is the constant input, which is a separate layer only in version 1."""
    level, index_in_block = divmod(position, 2)
    name = (("Conv0_up", "Conv1") if level else ("Const", "Conv"))[index_in_block]
    return f"synthesis/{4 << level}x{4 << level}/{name}/"


def _map_adain_layer(index: int) -> NameMap:
    scope = _get_scope(index)
    return map_modulated_layer(scope, "StyleMod/") | map_noise(scope + "Noise/weight", f"synthesis/noise{index}")


def _map_version_2_layer(index: int) -> NameMap:
    scope = _get_scope(index + 1)
    return map_modulated_layer(scope, "mod_") | map_noise(scope + "noise_strength", f"synthesis/noise{index}")


def _map_plain_rgb(level: int, top: int) -> NameMap:
    return map_weight_and_bias(f"synthesis/ToRGB_lod{top - level}/")


def _map_modulated_rgb(level: int, _top: int) -> NameMap:
    return map_modulated_layer(f"synthesis/{4 << level}x{4 << level}/ToRGB/", "mod_")
