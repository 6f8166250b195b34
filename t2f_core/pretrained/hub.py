"""Finding a pretrained model by local path or published name, and loading its tensors."""

from pathlib import Path

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.containers import load_checkpoint
from t2f_core.io.errors import DamagedFileError
from t2f_core.io.integrity import check_not_zero_filled, compute_sha256
from t2f_core.pretrained.downloads import WEIGHT_FILES, fetch_release, fetch_repository, find_damaged_files

_RELEASES = {
    "pytorch-fid": "mseitzer/pytorch-fid/releases/download/fid_weights/pt_inception-2015-12-05-6726825d.pth",
    "facenet/vggface2": "timesler/facenet-pytorch/releases/download/v2.2.9/20180402-114759-vggface2.pt",
}
_CHINESE_CLIP = {
    "cn-clip/ViT-B-16": ("OFA-Sys/chinese-clip-vit-base-patch16", "clip_cn_vit-b-16.pt"),
    "cn-clip/ViT-L-14": ("OFA-Sys/chinese-clip-vit-large-patch14", "clip_cn_vit-l-14.pt"),
    "cn-clip/ViT-L-14-336": ("OFA-Sys/chinese-clip-vit-large-patch14-336px", "clip_cn_vit-l-14-336.pt"),
}


def is_single_file(model: str) -> bool:
    """Whether `model` is a bare checkpoint, as opposed to a Hugging Face repository or directory."""
    return model in _RELEASES or model in _CHINESE_CLIP or Path(model).expanduser().is_file()


def resolve_weights_path(model: str) -> Path:
    """The weights of `model`, a path or a published name, downloaded if absent. Its other files are beside them."""
    local_path = Path(model).expanduser()
    if local_path.is_file():
        return local_path
    if local_path.is_dir():
        return _find_local_weights(local_path)
    if local_path.suffix in (".pt", ".pth", ".bin", ".safetensors") or local_path.is_absolute():
        raise InputError(f"{model}: no such file or directory")
    try:
        if model in _CHINESE_CLIP:
            repository, name = _CHINESE_CLIP[model]
            return fetch_repository(repository, (name,))
        return fetch_release(_RELEASES[model]) if model in _RELEASES else fetch_repository(model)
    except DamagedFileError:
        raise
    except Exception as error:  # each transport has its own exception types
        raise InputError(
            f"{model}: cannot be downloaded ({type(error).__name__}). Set HF_ENDPOINT to a mirror, or put its files "
            "under models/ and give that path in params.yaml under `models`. The demo and small profiles need only "
            "public Hugging Face models"
        ) from error


def _find_local_weights(directory: Path) -> Path:
    weights_path = next((directory / name for name in WEIGHT_FILES if (directory / name).is_file()), None)
    if weights_path is None:
        raise InputError(f"{directory}: the directory has neither of {', '.join(WEIGHT_FILES)}")
    if damaged_files := find_damaged_files(weights_path):
        raise DamagedFileError(f"{damaged_files[0]}: does not match its checksum; download it again")
    return weights_path


def compute_revision(weights_path: Path) -> str:
    """The first 16 hex digits of the SHA-256 of the file `weights_path`, in any cache layout."""
    return compute_sha256(weights_path)[:16]


def read_state_dict(weights_path: Path) -> dict[str, Tensor]:
    """The state dict in the file `weights_path`, in any container. Nothing in the file is executed."""
    content = load_checkpoint(weights_path)
    state = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(state, dict):
        raise InputError(f"{weights_path}: does not contain a state dict")
    check_not_zero_filled(weights_path)
    return {str(name).removeprefix("module."): value for name, value in state.items() if isinstance(value, Tensor)}


def load_checked_state_dict(network: torch.nn.Module, state: dict[str, Tensor], model: str, kind: str) -> None:
    """Load every tensor of `network` from `state`, which may hold more. Errors name `model` and its expected `kind`."""
    for name, tensor in network.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in state or state[name].shape != tensor.shape:
            raise InputError(f"{model}: not {kind} weights ({name} is missing or has another shape)")
        if not state[name].isfinite().all():
            raise InputError(f"{model}: its tensor {name} has non-finite values")
    network.load_state_dict(state, strict=False)
