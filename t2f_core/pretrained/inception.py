"""The FID network. Only this module imports pytorch-fid."""

from unittest.mock import patch

import torch.nn.functional as F
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.pretrained import hub
from t2f_core.pretrained.extractor import FeatureExtractor, fold_batch_norm, freeze_network
from t2f_core.runtime.device import Runtime

IMAGENET_WEIGHTS = "timm/inception_v3.tv_in1k"
_FID_CLASSES = 1008


def resize_to_input_size(images: Tensor) -> Tensor:
    """Resize `images` as pytorch-fid does: bilinear to 299 px, without antialiasing."""
    return images if images.shape[2:] == (299, 299) else F.interpolate(images, (299, 299), mode="bilinear")


def load_inception(model: str, runtime: Runtime) -> FeatureExtractor:
    """Load `model` on `runtime`, as the standard `inception_fid` or as `inception_in1k`, by its class count."""
    from pytorch_fid import inception

    weights_path = hub.resolve_weights_path(model)
    state = hub.read_state_dict(weights_path)
    is_standard = len(state.get("fc.weight", ())) == _FID_CLASSES

    # pytorch-fid can only download its weights, so patch its loaders to return the local ones.
    if is_standard:
        loader = patch.object(inception, "load_state_dict_from_url", return_value=state)
    else:
        source = inception._inception_v3(weights=None, aux_logits=False)
        hub.load_checked_state_dict(source, state, model, "Inception-v3")
        loader = patch.object(inception, "_inception_v3", return_value=source)
    try:
        with loader:
            network = inception.InceptionV3(resize_input=False, normalize_input=False, use_fid_inception=is_standard)
    except RuntimeError as error:  # from its strict load_state_dict
        raise InputError(f"{model}: not Inception-v3 weights ({' '.join(str(error).split())[:200]})") from error
    freeze_network(fold_batch_norm(network).to(runtime.dtype), runtime)
    name = "inception_fid" if is_standard else "inception_in1k"
    revision = hub.compute_revision(weights_path)
    return FeatureExtractor(name, revision, lambda x: network(resize_to_input_size(x))[0].flatten(1), runtime, 4)
