import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch

from t2f_core.errors import InputError
from t2f_core.io import errors, stubs
from t2f_core.io.containers import load_checkpoint
from t2f_core.io.unpickle import read_pickle
from t2f_core.stylegan.importers import import_generator
from tests.support.checkpoint_builders import Call


def serialize_with_torch(content, is_legacy):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=not is_legacy)
    return file.getvalue()


WRAPPERS = {
    **{f"protocol {number}": lambda content, number=number: pickle.dumps(content, number) for number in range(2, 6)},
    "zip": lambda content: serialize_with_torch(content, is_legacy=False),
    "old container": lambda content: serialize_with_torch(content, is_legacy=True),
    "nested storage": lambda content: pickle.dumps(
        Call(torch.storage._load_from_bytes, serialize_with_torch(content, True))
    ),
    "nested header": lambda content: pickle.dumps(Call(torch.storage._load_from_bytes, pickle.dumps(content))),
}


def assert_rejected(tmp_path, data, cause):
    path = tmp_path / "model.pkl"
    path.write_bytes(data)
    with pytest.raises(InputError, match=cause):
        import_generator(path)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_disallowed_global_is_rejected_and_not_executed(tmp_path, wrapper):
    marker = tmp_path / "marker"
    call = Call(exec, f"open({str(marker)!r}, 'w').close()")
    assert_rejected(tmp_path, WRAPPERS[wrapper]({"G_ema": call}), r"names '(builtins|__builtin__)\.exec'")
    assert not marker.exists()
    pickle.loads(pickle.dumps(call))
    assert marker.exists(), "an ordinary reader runs it"


@pytest.mark.parametrize(
    "function",
    [os.getcwd, getattr, torch.load, np.load, torch.nn.Linear],
    ids=lambda item: f"{item.__module__}.{item.__name__}",
)
def test_unlisted_globals_of_trusted_libraries_are_rejected(tmp_path, function):
    assert_rejected(tmp_path, pickle.dumps(function), f"{function.__name__}', which is not allowed")


def test_a_named_module_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "beside_the_checkpoint.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert_rejected(tmp_path, b"\x80\x02cbeside_the_checkpoint\nthing\n.", "beside_the_checkpoint.thing")
    assert not (tmp_path / "marker").exists()


def test_a_pickle_cannot_modify_a_stub():
    set_attribute = b"N}X\x09\x00\x00\x00to_tensorNs\x86b"
    stub = read_pickle(io.BytesIO(b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n" + set_attribute + b"."))
    assert stub.to_tensor is None
    assert stubs.TorchTensor.to_tensor is not None


def test_object_arrays_are_rejected(tmp_path):
    assert_rejected(tmp_path, pickle.dumps(np.array([None])), "only numbers are read")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_keep_their_values_in_any_memory_order(protocol):
    base = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for array in (base, base.T, base.transpose(1, 0, 2), base[:, ::2], base.astype(">f8"), base[:0]):
        np.testing.assert_array_equal(read_pickle(io.BytesIO(pickle.dumps(array, protocol))).to_tensor(), array)


@pytest.mark.parametrize("wrapper", ["zip", "old container", "protocol 4"])
def test_tensors_that_share_a_storage_keep_their_values(tmp_path, wrapper):
    base = torch.arange(24.0).reshape(4, 6)
    tensors = [base.T, base[1:, 2::2], base[3, 3], torch.empty(0)]
    (tmp_path / "model").write_bytes(WRAPPERS[wrapper](tensors))
    torch.testing.assert_close(load_checkpoint(tmp_path / "model"), tensors)


def test_tensors_with_python_attributes_keep_their_values(tmp_path):
    tensors = [torch.arange(3.0), torch.nn.Parameter(torch.ones(2))]
    for tensor in tensors:
        tensor.annotation = "static"
    torch.save(tensors, tmp_path / "model")
    torch.testing.assert_close(load_checkpoint(tmp_path / "model"), [tensor.detach() for tensor in tensors])


def test_a_tensor_cannot_exceed_its_storage():
    storage = stubs.Storage(torch.float32, 2, bytearray(8))
    with pytest.raises(RuntimeError):
        stubs.TorchTensor(storage, 1, (2,), (1,)).to_tensor()


@pytest.mark.parametrize(
    "data",
    [b"\x80\x05\x96" + (2**40).to_bytes(8, "little") + b".", b"\x80\x02Nr" + (10**6).to_bytes(4, "little") + b"."],
    ids=["length", "memo index"],
)
def test_invalid_lengths_are_not_allocated(tmp_path, data):
    assert_rejected(tmp_path, data, "damaged")


def test_declared_sizes_are_limited(tmp_path):
    one = torch.ones(1)
    assert_rejected(tmp_path, WRAPPERS["zip"]({"x": one.expand(10**6, 10**6)}), "declares.*limit of 8 GB")
    state = {f"mapping.dense{index}.weight": one.expand(10**9) for index in range(3)}
    assert_rejected(tmp_path, WRAPPERS["zip"](state), "generator in fp32.*limit of 8 GB")


def test_file_and_unpacked_sizes_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "MAX_BYTES", 1000)
    assert_rejected(tmp_path, bytes(1001), "the file would take 1,001 bytes, over the limit")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(2000))
    assert_rejected(tmp_path, file.getvalue(), "unpacked archive.*over the limit")
