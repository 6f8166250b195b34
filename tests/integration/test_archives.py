"""`t2f init` rejects invalid archives."""

import tarfile

import pytest

from t2f_core.data.readers import archives
from t2f_core.errors import InputError
from t2f_tasks.workspace.initialization import create_workspace
from tests.support.datasets import SAMPLE_FILES, encode_tar, encode_zip, write_files


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", encode_zip({"../escaped.txt": "x"}), "outside"),
        ("a.zip", encode_zip({"..\\escaped.txt": "x"}), "outside"),
        ("a.tar", encode_tar({"x/../../escaped.txt": b"x"}), "outside"),
        ("a.tar", encode_tar({"x": b""}, type=tarfile.LNKTYPE, linkname="../escaped.txt"), "outside"),
        ("a.tar", encode_tar({"x": b""}, type=tarfile.SYMTYPE, linkname=".."), "symbolic link"),
        ("a_imgs.tsv", b"../escaped\tAAAA\n", "outside"),
        ("a.zip", encode_zip({"x": bytes(2**21)}), "past the limit"),
        ("a.tgz", encode_tar({"x": bytes(2**21)}, "w:gz"), "past the limit"),
        ("a.tgz", encode_tar({str(number): b"" for number in range(400)}, "w:gz"), "past the limit"),
        ("a.zip", encode_zip({"b.zip": encode_zip({"x": bytes(2**21)})}), "past the limit"),
        ("a.xlsx", encode_zip({"x": bytes(2**21)}), "past the limit"),
        ("a.zip", encode_zip(SAMPLE_FILES)[:-30], "cannot be unpacked"),
        ("a.tar", encode_tar(SAMPLE_FILES)[:700], "cannot be unpacked"),
        ("a.tar", encode_tar({"a.txt": b"x", "b.txt": b"x"})[:1024], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_archive_is_rejected_and_creates_no_files(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(archives, "MIN_LIMIT_BYTES", 2**20)
    write_files(tmp_path, {name: content})
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        create_workspace(tmp_path / "workspace", "small", [tmp_path / name])
    assert [path.name for path in tmp_path.iterdir()] == [name]
