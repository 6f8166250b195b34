"""Files of rosinality/stylegan2-pytorch."""

from t2f_core.stylegan.importers.names import NameMap, map_noise, map_weight_and_bias
from t2f_core.stylegan.importers.source import GeneratorSource, find_state_dict, pop_filters, to_tensors


def detect_source(content: object) -> GeneratorSource | None:
    tensors = find_state_dict(content, ("g_ema", "g"), name_prefixes=("input.input", "to_rgb1."))
    if tensors is None:
        return None
    if isinstance(content, dict) and content.get("latent_avg") is not None:
        tensors |= to_tensors({"latent_avg": content["latent_avg"]})
    pop_filters(tensors, ".kernel", version=2, kernel_sum=4)
    return GeneratorSource(
        version=2,
        tensors=tensors,
        w_avg="latent_avg",
        const="input.input",
        dense=lambda index: map_weight_and_bias(f"style.{index + 1}."),
        layer=_map_layer,
        rgb=lambda level, _: _map_convolution(f"to_rgbs.{level - 1}." if level else "to_rgb1.", "bias"),
        unrecorded=("mapping_rate",),
    )


def _map_convolution(scope: str, bias: str) -> NameMap:
    style = map_weight_and_bias(scope + "conv.modulation.", "affine.")
    return style | {"weight": scope + "conv.weight", "bias": scope + bias}


def _map_layer(index: int) -> NameMap:
    scope = f"convs.{index - 1}." if index else "conv1."
    return _map_convolution(scope, "activate.bias") | map_noise(scope + "noise.weight", f"noises.noise_{index}")
