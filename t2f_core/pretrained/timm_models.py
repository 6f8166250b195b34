"""Convolutional image networks. Only this module imports timm."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.files import read_json
from t2f_core.pretrained import extractor, hub
from t2f_core.pretrained.extractor import IMAGENET_STATISTICS, FeatureExtractor, freeze_network, preprocess_images
from t2f_core.runtime.device import Runtime

_INPUT_PX = 128


def load_timm(model: str) -> tuple[Any, str]:
    """Return the pretrained network `model` without its classifier, and its revision."""
    import timm

    weights_path = hub.resolve_weights_path(model)
    config_path = weights_path.with_name("config.json")
    architecture = read_json(config_path).get("architecture") if config_path.is_file() else None
    if not architecture:
        raise InputError(f"{model}: not a timm model (no config.json that names an architecture)")
    network = timm.create_model(architecture, num_classes=0)
    hub.load_checked_state_dict(network, hub.read_state_dict(weights_path), model, architecture)
    return network, hub.compute_revision(weights_path)


def load_resnet(model: str) -> tuple[Any, str]:
    """Return `load_timm(model)`, or raise InputError if `model` is not a ResNet."""
    network, revision = load_timm(model)
    if not hasattr(network, "layer4"):
        raise InputError(f"models.labeller: {model} is not a ResNet")
    return network, revision


def load_stage_mean_extractor(model: str, runtime: Runtime) -> FeatureExtractor:
    """Load the ResNet `model` on `runtime`. Its features are each stage's channel means: texture and content."""
    resnet, revision = load_resnet(model)
    freeze_network(extractor.fold_batch_norm(resnet).to(runtime.dtype), runtime)

    def extract_features(images: Tensor) -> Tensor:
        images = F.interpolate(images, _INPUT_PX, mode="bilinear", antialias=images.shape[-1] > _INPUT_PX)
        x = preprocess_images(images, _INPUT_PX, IMAGENET_STATISTICS)
        x = x.to(runtime.dtype, memory_format=torch.channels_last)
        x = resnet.maxpool(resnet.act1(resnet.bn1(resnet.conv1(x))))
        means = []
        for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4):
            x = stage(x)
            means.append(x.mean(dim=(2, 3), dtype=torch.float32))
        return torch.cat(means, dim=1)

    return FeatureExtractor("resnet", revision, extract_features, runtime)


def load_timm_extractor(model: str, runtime: Runtime) -> FeatureExtractor:
    """Load `model` on `runtime`. Its features are the pooled output of its last layer."""
    network, revision = load_timm(model)
    freeze_network(network, runtime)
    config = network.pretrained_cfg
    size = config["input_size"][-1] if config.get("fixed_input_size") else _INPUT_PX
    statistics = (config.get("mean", IMAGENET_STATISTICS[0]), config.get("std", IMAGENET_STATISTICS[1]))
    name = config["architecture"]
    return FeatureExtractor(name, revision, lambda x: network(preprocess_images(x, size, statistics)), runtime)
