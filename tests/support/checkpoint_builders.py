"""Writers of the published checkpoint formats, with random weights. They share no code with the importer."""

import pickle
import re
import sys
import types
from collections import OrderedDict
from unittest import mock

import numpy as np
import torch


class Network:
    __module__ = "dnnlib.tflib.network"

    def __init__(self, **state):
        self.__dict__.update(state)


class EasyDict(dict):
    __module__ = "dnnlib.util"


def _reconstruct_persistent_obj(meta):
    raise AssertionError("only its name is needed")


_reconstruct_persistent_obj.__module__ = "torch_utils.persistence"


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *arguments):
        self.function = function
        self.arguments = arguments

    def __reduce__(self):
        return self.function, self.arguments


def pickle_with_stubs(content, protocol=4):
    """Pickle `content`, with stubs of NVIDIA's modules in sys.modules so that their names can be written."""
    modules = {name: types.ModuleType(name) for name in ("dnnlib", "dnnlib.tflib", "torch_utils")}
    for item in (Network, EasyDict, _reconstruct_persistent_obj):
        modules[item.__module__] = types.ModuleType(item.__module__)
        setattr(modules[item.__module__], item.__name__, item)
    with mock.patch.dict(sys.modules, modules):
        return pickle.dumps(content, protocol)


def build_low_pass_kernel(taps, total):
    kernel = torch.outer(torch.tensor(taps), torch.tensor(taps))
    return kernel / kernel.sum() * total


def build_genforce_state(version, channels=(6, 5, 4), z=5, hidden=7, w=6, depth=2, seed=0):
    rng = torch.Generator().manual_seed(seed)
    state = OrderedDict()

    def add_tensor(name, *shape, scale=1.0):
        state[name] = torch.randn(shape, generator=rng) * scale

    def add_layer(scope, *shape, scale=1.0):
        add_tensor(f"{scope}.weight", *shape, scale=scale)
        add_tensor(f"{scope}.bias", shape[0], scale=0.3 * scale)

    widths = [z, *[hidden] * (depth - 1), w]
    for i in range(depth):
        add_layer(f"mapping.dense{i}", widths[i + 1], widths[i], scale=100)
    add_tensor("truncation.w_avg", w)
    add_tensor(f"synthesis.{'layer0' if version == 1 else 'early_layer'}.const", 1, channels[0], 4, 4)
    for position in range(version - 1, 2 * len(channels)):
        level = position // 2
        scope = f"synthesis.layer{position - version + 1}"
        size = 4 << level
        outputs = channels[level]
        inputs = channels[max(position - 1, 0) // 2]
        add_layer(scope, outputs, inputs, 3, 3)
        add_layer(f"{scope}.style", 2 * outputs if version == 1 else inputs, w)
        add_tensor(f"{scope}.{'apply_noise.noise' if version == 1 else 'noise'}", 1, 1, size, size)
        if version == 1:
            add_tensor(f"{scope}.apply_noise.weight", outputs)
        else:
            add_tensor(f"{scope}.noise_strength")
        if position % 2:
            add_layer(f"synthesis.output{level}", 3, outputs, 1, 1)
            if version == 2:
                add_layer(f"synthesis.output{level}.style", outputs, w)
        elif level and version == 1:
            state[f"{scope}.blur.kernel"] = build_low_pass_kernel([1, 2, 1], 1).repeat(outputs, 1, 1, 1)
        elif level:
            state[f"{scope}.filter.kernel"] = build_low_pass_kernel([1, 3, 3, 1], 4)[None, None]
    if version == 1:
        del state["synthesis.layer0.weight"]
        state["synthesis.lod"] = torch.zeros(())
    return state


def _iterate_entries(state):
    """(kind, number, part, tensor) for each numbered tensor of a genforce state, except filters."""
    for name, tensor in state.items():
        if (match := re.search(r"(dense|layer|output)(\d+)\.(.*)", name)) and not name.endswith("kernel"):
            yield match[1], int(match[2]), match[3], tensor


def build_tensorflow_networks(state, lod=0.0, **options):
    """The genforce `state` converted to TensorFlow's (G, D, Gs)."""
    is_version_1 = "synthesis.lod" in state
    top = max(number for kind, number, _, _ in _iterate_entries(state) if kind == "output")
    mapping = {}
    synthesis = (
        {"lod": np.float32(lod)} if is_version_1 else {"4x4/Const/const": state["synthesis.early_layer.const"].numpy()}
    )
    for kind, number, part, tensor in _iterate_entries(state):
        value = tensor.numpy()[()]
        if part.endswith("weight") and value.ndim > 1:
            value = value.T if value.ndim == 2 else value.transpose(2, 3, 1, 0)
        part = part.replace("style.", "StyleMod/" if is_version_1 else "mod_").replace(
            "apply_noise.weight", "Noise/weight"
        )
        if kind == "dense":
            mapping[f"Dense{number}/{part}"] = value
        elif kind == "output":
            scope = f"ToRGB_lod{top - number}" if is_version_1 else f"{4 << number}x{4 << number}/ToRGB"
            synthesis[f"{scope}/{part}"] = value
        elif part.endswith("noise"):
            synthesis[f"noise{number}"] = value
        else:
            scopes = ["4x4/Const", "4x4/Conv"]
            scopes += [f"{8 << i}x{8 << i}/{name}" for i in range(top) for name in ("Conv0_up", "Conv1")]
            synthesis[f"{scopes[number + (not is_version_1)]}/{part}"] = value

    def build_network(name, variables, **components):
        return Network(
            version=3 if is_version_1 else 4,
            name=name,
            static_kwargs={"num_channels": 3, "resolution": 4 << top, "label_size": 0} | options,
            components=components,
            build_module_src="raise RuntimeError('the source ran')",
            build_func_name=name,
            variables=list(variables.items()),
        )

    variables = {"lod": np.float32(lod), "dlatent_avg": state["truncation.w_avg"].numpy()}
    averaged = build_network(
        "Gs", variables, synthesis=build_network("G_synthesis", synthesis), mapping=build_network("G_mapping", mapping)
    )
    return build_network("G", {}), build_network("D", {}), averaged


def _iterate_pytorch_entries(state):
    """A version 2 state in the conventions that ADA and rosinality share."""
    for kind, number, part, tensor in _iterate_entries(state):
        if (kind, number % 2, part) == ("layer", 1, "weight"):
            tensor = tensor.flip(2, 3)
        yield kind, number, part, tensor + 1 if part == "style.bias" else tensor


def build_rosinality_checkpoint(state):
    converted = OrderedDict({"input.input": state["synthesis.early_layer.const"]})
    for kind, number, part, tensor in _iterate_pytorch_entries(state):
        scope = {"layer": ("conv1", "convs"), "output": ("to_rgb1", "to_rgbs"), "dense": ("", "")}[kind]
        scope = f"{scope[1]}.{number - 1}" if number else scope[0]
        if kind == "dense":
            converted[f"style.{number + 1}.{part}"] = tensor
        elif part == "noise":
            converted[f"noises.noise_{number}"] = tensor
        elif part == "noise_strength":
            converted[f"{scope}.noise.weight"] = tensor[None]
        elif part == "weight":
            converted[f"{scope}.conv.weight"] = tensor[None]
        elif (kind, part) == ("output", "bias"):
            converted[f"{scope}.bias"] = tensor.reshape(1, 3, 1, 1)
        else:
            converted[f"{scope}.{'activate.bias' if part == 'bias' else part.replace('style', 'conv.modulation')}"] = (
                tensor
            )
    return {"g_ema": converted, "latent_avg": state["truncation.w_avg"]}


def build_ada_checkpoint(state, attributes=None):
    """The version 2 `state` in ADA's format. `attributes` are added to modules by path, creating absent ones."""
    tensors = {
        "mapping.w_avg": state["truncation.w_avg"],
        "synthesis.b4.const": state["synthesis.early_layer.const"][0],
        "synthesis.b4.resample_filter": build_low_pass_kernel([1, 3, 3, 1], 1),
    }
    for kind, number, part, tensor in _iterate_pytorch_entries(state):
        scope = {
            "dense": f"mapping.fc{number}",
            "layer": f"synthesis.b{2 ** ((number + 5) // 2)}.{'conv0' if number % 2 else 'conv1'}",
            "output": f"synthesis.b{4 << number}.torgb",
        }[kind]
        if part == "noise":
            tensors[f"{scope}.noise_const"] = tensor[0, 0]
        else:
            tensors[f"{scope}.{part.replace('style', 'affine')}"] = torch.nn.Parameter(tensor)
    modules = {}

    def get_module(path):
        if path not in modules:
            module_state = {"_parameters": OrderedDict(), "_buffers": OrderedDict(), "_modules": OrderedDict()}
            module_state |= {"_non_persistent_buffers_set": set(), "_init_kwargs": EasyDict(gain=np.sqrt(2))}
            meta = {
                "type": "class",
                "version": 6,
                "module_src": "raise RuntimeError",
                "class_name": "X",
                "state": module_state,
            }
            modules[path] = module_state, Call(_reconstruct_persistent_obj, meta)
            if path:
                parent, _, name = path.rpartition(".")
                get_module(parent)["_modules"][name] = modules[path][1]
        return modules[path][0]

    for name, tensor in tensors.items():
        path, _, part = name.rpartition(".")
        get_module(path)["_parameters" if tensor.requires_grad else "_buffers"][part] = tensor
    for path, values in (attributes or {}).items():
        get_module(path).update(values)
    return {"G": None, "D": None, "G_ema": modules[""][1], "training_set_kwargs": None, "augment_pipe": None}


def build_ada_state_dict(state):
    """The version 2 `state` as the state dict of ADA's generator."""

    def collect_tensors(module, scope):
        attributes = module.arguments[0]["state"]
        direct_tensors = attributes["_parameters"] | attributes["_buffers"]
        tensors = {scope + name: tensor.detach().contiguous() for name, tensor in direct_tensors.items()}
        for name, child in attributes["_modules"].items():
            tensors |= collect_tensors(child, f"{scope}{name}.")
        return tensors

    return collect_tensors(build_ada_checkpoint(state)["G_ema"], "")
