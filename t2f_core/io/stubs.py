"""Inert stubs for the classes and functions that checkpoints name. They hold data and import nothing.

Even PyTorch's and NumPy's own rebuilding functions are replaced, since they do not validate their size arguments.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.errors import check_size, format_short_repr

_NUMERIC_TYPE_CODES = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}


class Record(dict[Any, Any]):
    """OrderedDict, EasyDict or Namespace. Their attributes are dropped."""

    def __setstate__(self, state: object) -> None:
        pass


class AdaModule(Record):
    """A module of stylegan2-ada-pytorch: `class_name`, `state`, and source code that is never read."""


class TensorFlowNetwork(Record):
    def __setstate__(self, state: Any) -> None:
        self.update(state)


@dataclass
class Storage:
    """The buffer of one or more tensors. Its bytes follow the pickle, so they are set after unpickling."""

    dtype: torch.dtype
    element_count: int
    data: bytearray = field(default_factory=bytearray, repr=False)

    @property
    def byte_count(self) -> int:
        return self.element_count * self.dtype.itemsize

    def set_data(self, data: bytes) -> None:
        if len(data) != self.byte_count:
            raise EOFError(f"a storage has {len(data)} bytes; expected {self.byte_count}")
        self.data = bytearray(data)


class TorchTensor:
    def __init__(self, storage: Storage, offset: int, shape: Any, strides: Any, *_autograd_state: object) -> None:
        self.storage = storage
        self.offset = offset
        self.shape = tuple(map(int, shape))
        self.strides = strides
        check_size(math.prod(self.shape) * storage.dtype.itemsize, "a tensor that it declares")

    def to_tensor(self) -> Tensor:
        """Return a view of the storage. PyTorch checks its bounds."""
        dtype = self.storage.dtype
        flat = torch.frombuffer(self.storage.data, dtype=dtype) if self.storage.data else torch.empty(0, dtype=dtype)
        return flat.as_strided(self.shape, self.strides, self.offset)


class NumpyDtype:
    def __init__(self, code: str, *_flags: object) -> None:
        if code not in _NUMERIC_TYPE_CODES:
            raise InputError(f"it holds NumPy data of type {format_short_repr(code)}, and only numbers are read")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class NumpyArray:
    def __init__(self, *_placeholder: object) -> None:
        self.values: np.ndarray = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, shape, dtype_stub, is_fortran_order, data = state
        self.values = np.frombuffer(data, dtype_stub.dtype).reshape(shape, order="F" if is_fortran_order else "C")

    def to_tensor(self) -> Tensor:
        return torch.from_numpy(self.values.astype(self.values.dtype.newbyteorder("=")))


def rebuild_array(data: bytes, dtype_stub: NumpyDtype, shape: Any, order: str, axes: Any = None) -> NumpyArray:
    """Rebuild a protocol 5 array of `shape` from `data`. `axes` is set if its order is neither C nor Fortran."""
    array = NumpyArray()
    array.__setstate__((1, shape, dtype_stub, order == "F", data))
    if axes is not None:
        array.values = array.values.transpose(axes)
    return array


def build_scalar(dtype_stub: NumpyDtype, data: bytes) -> float:
    return np.frombuffer(data, dtype_stub.dtype).item()
