"""Pickles and state dicts of NVlabs/stylegan2-ada-pytorch. NVlabs/stylegan3 writes StyleGAN2 the same way."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from t2f_core.errors import InputError
from t2f_core.io.errors import FormatError
from t2f_core.io.stubs import AdaModule
from t2f_core.stylegan.importers.errors import check_setting, reject_conditional
from t2f_core.stylegan.importers.names import NameMap, map_modulated_layer, map_noise, map_weight_and_bias
from t2f_core.stylegan.importers.source import GeneratorSource, Tensors, find_state_dict, pop_filters, to_tensors

Modules = dict[str, dict[str, Any]]  # a module's path, with a trailing dot -> its attributes

_STYLEGAN3_SCOPES = ("synthesis.input.", "synthesis.L0_")


def detect_source(content: object) -> GeneratorSource | None:
    network = (content.get("G_ema") or content.get("G")) if isinstance(content, dict) else None
    network = network or content
    if isinstance(network, AdaModule):
        return _read_modules(_flatten_modules(network))
    tensors = find_state_dict(content, ("G_ema", "G", "state_dict"), ("synthesis.b4.", *_STYLEGAN3_SCOPES))
    if tensors is None:
        return None
    _check_not_stylegan3(tensors)
    reject_conditional("mapping.embed.weight" in tensors)
    check_setting("architecture", "resnet" if any(".skip." in name for name in tensors) else "skip", "skip")
    return replace(_build_source(tensors), unrecorded=("mapping_rate", "clamp"))


def _check_not_stylegan3(names: Iterable[str]) -> None:
    if any(name.startswith(_STYLEGAN3_SCOPES) for name in names):
        raise FormatError("it is a StyleGAN3 generator")


def _read_modules(modules: Modules) -> GeneratorSource | None:
    _check_not_stylegan3(modules)
    if "mapping." not in modules or "synthesis." not in modules:
        return None
    reject_conditional("mapping.embed." in modules or any(state.get("c_dim") for state in modules.values()))
    for path, state in modules.items():
        activation = "linear" if path.endswith("affine.") else "lrelu"
        check_setting("activation", state.get("activation", activation), activation)
        check_setting("architecture", state.get("architecture", "skip"), "skip")

    entries = ((path, state["_parameters"] | state["_buffers"]) for path, state in modules.items())
    stored = {path + name: value for path, values in entries for name, value in values.items() if value is not None}
    tensors = to_tensors(stored)
    settings = _read_shared_setting(modules, "mapping.", "bias_gain", "mapping_rate")
    settings |= _read_shared_setting(modules, "synthesis.", "conv_clamp", "clamp")
    return replace(_build_source(tensors), resolution=modules[""].get("img_resolution"), settings=settings)


def _build_source(tensors: Tensors) -> GeneratorSource:
    pop_filters(tensors, "resample_filter", version=2, kernel_sum=1)
    return GeneratorSource(
        version=2,
        tensors=tensors,
        w_avg="mapping.w_avg",
        const="synthesis.b4.const",
        dense=lambda index: map_weight_and_bias(f"mapping.fc{index}."),
        layer=_map_layer,
        rgb=lambda level, _: map_modulated_layer(f"synthesis.b{4 << level}.torgb.", "affine."),
    )


def _flatten_modules(root: AdaModule) -> Modules:
    modules = {}
    visited_ids = set()
    pending = [("", root)]
    while pending:
        path, module = pending.pop()
        if id(module) in visited_ids:
            raise ValueError("the modules do not form a tree")
        visited_ids.add(id(module))
        modules[path] = state = module["state"]
        pending += [(f"{path}{name}.", child) for name, child in state["_modules"].items() if child is not None]
    return modules


def _map_layer(index: int) -> NameMap:
    scope = f"synthesis.b{4 << (index + 1) // 2}.conv{1 - index % 2}."
    return map_modulated_layer(scope, "affine.") | map_noise(scope + "noise_strength", scope + "noise_const")


def _read_shared_setting(modules: Modules, scope: str, attribute: str, setting: str) -> dict[str, Any]:
    """The config field `setting`, from the `attribute` that the file stores in each layer under `scope`."""
    values = {state[attribute] for path, state in modules.items() if path.startswith(scope) and attribute in state}
    if len(values) > 1:
        raise InputError(f"its layers differ in {attribute}, but all layers must have the same value")
    return {setting: values.pop()} if values else {}
