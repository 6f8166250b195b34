"""Files of genforce/genforce, StyleGAN 1 and 2."""

from typing import Literal

from t2f_core.stylegan.importers.errors import check_setting, reject_conditional
from t2f_core.stylegan.importers.names import NameMap, map_modulated_layer, map_noise, map_weight_and_bias
from t2f_core.stylegan.importers.source import FUSED_FROM_PX, GeneratorSource, find_state_dict, pop_filters, pop_lod


def detect_source(content: object) -> GeneratorSource | None:
    if isinstance(content, dict):
        content = content.get("models", content)
    tensors = find_state_dict(content, ("generator_smooth", "generator"), name_prefixes=("mapping.dense",))
    if tensors is None:
        return None
    reject_conditional("mapping.label_weight" in tensors)
    check_setting("architecture", "resnet" if any(".skip_layer" in name for name in tensors) else "skip", "skip")
    is_version_1 = "synthesis.layer0.const" in tensors or any(".apply_noise." in name for name in tensors)
    version: Literal[1, 2] = 1 if is_version_1 else 2
    pop_lod(tensors, "synthesis.lod")
    pop_filters(tensors, ".kernel", version, kernel_sum=1 if is_version_1 else 4)

    def map_layer(index: int) -> NameMap:
        scope = f"synthesis.layer{index}."
        noise_names = ("apply_noise.weight", "apply_noise.noise") if is_version_1 else ("noise_strength", "noise")
        return map_modulated_layer(scope, "style.") | map_noise(*(scope + name for name in noise_names))

    def map_rgb(level: int, _top: int) -> NameMap:
        scope = f"synthesis.output{level}."
        return map_weight_and_bias(scope) if is_version_1 else map_modulated_layer(scope, "style.")

    return GeneratorSource(
        version=version,
        tensors=tensors,
        w_avg="truncation.w_avg",
        const="synthesis.layer0.const" if is_version_1 else "synthesis.early_layer.const",
        dense=lambda index: map_weight_and_bias(f"mapping.dense{index}."),
        layer=map_layer,
        rgb=map_rgb,
        flip_from_px=FUSED_FROM_PX if is_version_1 else 0,
        style_offset=0 if is_version_1 else 1,
        unrecorded=("mapping_rate",),
        assumptions="final_tanh=False, " + ("fused_scale='auto'" if is_version_1 else "demodulate=True"),
    )
