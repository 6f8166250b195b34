"""t2f's weight files: safetensors whose header has the format version, the kind, its config and a checksum."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.errors import DamagedFileError
from t2f_core.io.files import write_atomically
from t2f_core.io.integrity import check_not_zero_filled
from t2f_core.io.migrations import upgrade_weights_config
from t2f_core.io.versions import check_format_version

FORMAT_VERSION = 1
# Files of other kinds hold data, in which NaN and long runs of zeros are valid.
_NETWORK_KINDS = ("generator", "labeller", "mapper", "probe", "text encoder")


def save_weights(path: Path, kind: str, tensors: Mapping[str, Tensor], config: Any = None, half: bool = False) -> None:
    """Write `tensors` and the JSON-like `config` to `path` as a file of `kind`, with floats in fp16 if `half`."""
    stored = {
        name: (tensor.half() if half and tensor.is_floating_point() else tensor).detach().cpu().contiguous().clone()
        for name, tensor in tensors.items()
    }
    header = json.loads(json.dumps({"format": FORMAT_VERSION, "kind": kind, "config": config}))  # JSON round trip
    header["sha256"] = _compute_checksum(header, stored)
    with write_atomically(path) as temporary:
        # One metadata key: safetensors writes several in a random order, and equal weights must give equal bytes.
        temporary.write_bytes(save(stored, {"t2f": json.dumps(header, sort_keys=True)}))


def load_weights(path: Path, kind: str) -> tuple[dict[str, Tensor], Any]:
    """The verified tensors of the `kind` file at `path`, with fp16 widened to fp32, and the config saved with them."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("t2f", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise DamagedFileError(f"{path}: not a complete safetensors file ({error})") from error
    if header.get("kind") != kind or not header.keys() >= {"format", "config"}:
        raise InputError(f"{path}: not a t2f {kind} file")
    check_format_version(path, "weights", header["format"], FORMAT_VERSION)
    checksum = header.pop("sha256", None)  # optional: t2f 0.6.0 wrote no checksum
    if checksum is not None and checksum != _compute_checksum(header, tensors):
        raise DamagedFileError(f"{path}: damaged (its content does not match its checksum)")
    tensors = {name: tensor.float() if tensor.dtype == torch.float16 else tensor for name, tensor in tensors.items()}
    if kind in _NETWORK_KINDS:
        for name, tensor in tensors.items():
            if not tensor.isfinite().all():
                raise InputError(f"{path}: its tensor {name} has non-finite values")
        if checksum is None:
            check_not_zero_filled(path)
    return tensors, upgrade_weights_config(kind, header["config"])


def has_t2f_header(path: Path) -> bool:
    """Whether `path` is a readable safetensors file that `save_weights` wrote."""
    try:
        with safe_open(path, "pt") as file:
            return "t2f" in (file.metadata() or {})
    except SafetensorError, OSError:
        return False


@contextmanager
def report_invalid_weights(path: Path) -> Iterator[None]:
    """Turn a failure to build a network from the config and tensors of the file `path` into a one-line InputError."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: its config and tensors do not form a network ({cause})") from error


def _compute_checksum(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    checksum = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        if tensor.numel():
            checksum.update(tensor.flatten().as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data)
    return checksum.hexdigest()
