"""The parts of each format's map from t2f's tensor names to the file's."""

NameMap = dict[str, str]  # a tensor's name within a t2f module -> its full name in the file


def map_weight_and_bias(scope: str, target_prefix: str = "") -> NameMap:
    return {target_prefix + part: scope + part for part in ("weight", "bias")}


def map_modulated_layer(scope: str, style_scope: str) -> NameMap:
    """The weight and bias under `scope`, and those of the style's affine layer under `scope + style_scope`."""
    return map_weight_and_bias(scope) | map_weight_and_bias(scope + style_scope, "affine.")


def map_noise(strength: str, stored_map: str) -> NameMap:
    return {"noise.strength": strength, "noise.map": stored_map}
