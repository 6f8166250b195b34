"""The reader of tensor files: safetensors, PyTorch's zip and pre-1.6 containers, and plain pickles.

Nothing in a file is executed. The container is detected from the content, and a zip entry's CRC-32 is verified.
"""

import io
import mmap
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import safe_open

from t2f_core.errors import InputError
from t2f_core.io.errors import DamagedFileError, FormatError, check_size
from t2f_core.io.stubs import NumpyArray, TorchTensor
from t2f_core.io.unpickle import check_little_endian, read_pickle, unpickle_next

# Error messages for common failed downloads, by the file's first bytes.
_FAILED_DOWNLOADS = {
    b"<": "it is a web page, not the checkpoint",
    b"version https://git-lfs": "it is a Git LFS pointer",
}


def load_checkpoint(path: Path) -> Any:
    """The content of the file at `path`, as CPU tensors in plain dicts, lists and tuples. Errors name `path`."""
    try:
        return _materialize_stubs(read_container(path))
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (RuntimeError, TypeError) as error:
        raise DamagedFileError(f"{path}: a tensor's shape or strides do not match its storage") from error


def read_container(path: Path) -> Any:
    """The content of the file at `path`, with a stub for each pickled object. Errors do not name `path`."""
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "there is no such file")
        check_size(path.stat().st_size, "the file")
        file = path.open("rb")
    except OSError as error:
        raise InputError(error.strerror) from error
    with file:
        try:
            return _read_file(file)
        except InputError, MemoryError:
            raise
        except Exception as error:  # pickle and zipfile raise almost every type on damaged data
            raise DamagedFileError("the file is cut off or damaged") from error


def _materialize_stubs(value: Any) -> Any:
    if isinstance(value, TorchTensor | NumpyArray):
        return value.to_tensor()
    if isinstance(value, dict):
        return {key: _materialize_stubs(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_materialize_stubs(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_materialize_stubs(item) for item in value)
    return value


def _read_file(file: BinaryIO) -> Any:
    header = file.read(64)
    if not header:
        raise DamagedFileError("the file is empty")
    if header[4:9] == b"\0\0\0\0{":  # safetensors: a 64-bit length below 2**32, followed by a JSON object
        with safe_open(file.name, "pt") as tensors:
            return {name: tensors.get_tensor(name) for name in tensors.offset_keys()}
    if header.startswith(b"PK"):
        return _read_archive(file)
    if header[0] == 0x80 and header[1] <= 5:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:
            return read_pickle(stream)
    causes = (cause for prefix, cause in _FAILED_DOWNLOADS.items() if header.lstrip().startswith(prefix))
    raise DamagedFileError(next(causes, "it is neither safetensors, a PyTorch file nor a pickle of protocol 2 to 5"))


def _read_archive(file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        check_size(sum(entry.file_size for entry in archive.infolist()), "the unpacked archive")
        # The top-level directory is named after the file as it was first saved.
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "data.pkl" not in entries:
            raise FormatError("it is a zip archive that PyTorch did not write; unpack it if the checkpoint is inside")
        check_little_endian("byteorder" not in entries or archive.read(entries["byteorder"]) == b"little")
        content, storages = unpickle_next(io.BytesIO(archive.read(entries["data.pkl"])))
        for key, storage in storages.items():
            storage.set_data(archive.read(entries[f"data/{key}"]))
    return content
