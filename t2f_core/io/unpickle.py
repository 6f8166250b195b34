"""A pickle reader that resolves only an allow-list of names, each to an inert stub."""

import io
import mmap
import pickle
import pickletools
from typing import Any, BinaryIO, cast

import torch

from t2f_core.errors import InputError
from t2f_core.io import stubs
from t2f_core.io.errors import FormatError, check_size, format_short_repr
from t2f_core.io.stubs import Storage

# For both, read(n) allocates at most the remaining bytes. A file object would allocate all n first.
Stream = io.BytesIO | mmap.mmap

LEGACY_CONTAINER_MAGIC = 0x1950A86A20F9469CFC6C

_STORAGE_TYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
_NUMPY_STUBS = {
    "multiarray._reconstruct": stubs.NumpyArray,
    "multiarray.scalar": stubs.build_scalar,
    "numeric._frombuffer": stubs.rebuild_array,
}
ALLOWED_GLOBALS: dict[str, Any] = {
    "argparse.Namespace": stubs.Record,
    "collections.OrderedDict": stubs.Record,
    "dnnlib.util.EasyDict": stubs.Record,
    "dnnlib.tflib.network.Network": stubs.TensorFlowNetwork,
    "torch_utils.persistence._reconstruct_persistent_obj": stubs.AdaModule,
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": stubs.TorchTensor,
    "torch._utils._rebuild_tensor_v2": stubs.TorchTensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_autograd_state: tensor,
    # A tensor that has Python attributes, as torch.compile adds. They are dropped.
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_state: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _type, arguments, _attributes: rebuild(*arguments),
    "torch.Tensor": stubs.Record,
    "torch.storage._load_from_bytes": lambda data: read_pickle(io.BytesIO(data)),
    "numpy.dtype": stubs.NumpyDtype,
    "numpy.ndarray": stubs.NumpyArray,
    "builtins.set": set,
    # Protocol 2 has other names for built-ins, and writes bytes as Latin-1 text.
    "__builtin__.set": set,
    "__builtin__.bytes": lambda: b"",
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin-1"),
    **{f"numpy.{core}.{name}": value for core in ("core", "_core") for name, value in _NUMPY_STUBS.items()},
    **{f"torch.{device}{name}Storage": dtype for device in ("", "cuda.") for name, dtype in _STORAGE_TYPES.items()},
}


class _Unpickler(pickle.Unpickler):
    storages: dict[str, Storage]

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        stub = ALLOWED_GLOBALS.get(full_name)
        if stub is None:
            raise FormatError(f"its pickle names {format_short_repr(full_name)}, which is not allowed and was not run")
        # A pickle can set attributes on any global, so return a copy that is not shared with later loads.
        if isinstance(stub, type):
            return type(stub.__name__, (stub,), {})
        return (lambda *arguments: stub(*arguments)) if callable(stub) else stub

    def persistent_load(self, pid: Any) -> Storage:
        kind, dtype, key, _device, element_count, *view = pid
        if kind != "storage" or not isinstance(dtype, torch.dtype) or not isinstance(element_count, int) or any(view):
            raise pickle.UnpicklingError("not a reference to a storage")
        storage = self.storages.setdefault(key, Storage(dtype, element_count))
        check_size(storage.byte_count, "a tensor that it declares")
        return storage


def unpickle_next(stream: Stream) -> tuple[Any, dict[str, Storage]]:
    """Return the value of the next pickle in `stream`, and the still empty storages that it refers to, by key."""
    start = stream.tell()
    file = cast(BinaryIO, stream)
    # The unpickler allocates for lengths and memo indexes without checking them, so validate them first.
    for opcode_index, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if opcode.name.endswith("PUT") and cast(int, argument) > opcode_index:
            raise pickle.UnpicklingError("memo index out of range")
    stream.seek(start)
    unpickler = _Unpickler(file)
    unpickler.storages = {}
    return unpickler.load(), unpickler.storages


def check_little_endian(is_little_endian: bool) -> None:
    if not is_little_endian:
        raise InputError("it was saved on a big-endian machine")


def read_pickle(stream: Stream) -> Any:
    """Read `stream`: a plain pickle, or PyTorch's pre-1.6 container (five pickles, then the storages)."""
    content, storages = unpickle_next(stream)
    keys = []
    if content == LEGACY_CONTAINER_MAGIC:
        unpickle_next(stream)  # the protocol version
        system = unpickle_next(stream)[0]
        check_little_endian(system["little_endian"])
        content, storages = unpickle_next(stream)
        keys = unpickle_next(stream)[0]
    if sorted(keys) != sorted(storages):
        raise pickle.UnpicklingError("the storages listed are not those referred to")
    for key in keys:
        if int.from_bytes(stream.read(8), "little") != storages[key].element_count:
            raise EOFError("a storage has the wrong element count")
        storages[key].set_data(stream.read(storages[key].byte_count))
    return content
