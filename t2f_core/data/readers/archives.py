"""Unpacking zip and tar archives and Chinese-CLIP's image tables, within a size limit and one directory."""

import base64
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO

from t2f_core.data.readers.directories import list_files
from t2f_core.data.readers.text import decode_bytes
from t2f_core.errors import InputError

MAX_EXPANSION_RATIO = 100
MIN_LIMIT_BYTES = 64 * 2**20
MAX_IMAGE_LINE_BYTES = 64 * 2**20
_MIN_MEMBER_BYTES = 4096  # a disk block, so that the limit also bounds the member count
_MAX_NESTING_DEPTH = 1
_NAME = re.compile(r"(?i)(.+?)(?:\.zip|\.tar(?:\.gz|\.bz2|\.xz)?|\.tgz|(?<=_imgs)\.tsv)")
_UTF8_NAME_FLAG = 0x800
_READ_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


def get_archive_stem(path: Path) -> str | None:
    """Return the name of `path` without its archive suffix, or None if it is not named as an archive."""
    match = _NAME.fullmatch(path.name)
    return match[1] if match else None


def check_zip_size(path: Path) -> None:
    """Raise InputError if `path` is a zip container, such as a workbook, that unpacks past the limit."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _SizeLimit(path).reserve_bytes(sum(member.file_size for member in archive.infolist()))


def unpack_archive(path: Path, output_directory: Path, encoding: str | None = None) -> None:
    """Unpack the archive at `path`, and the archives directly inside it, into the new `output_directory`.

    `encoding` is that of member names that a zip does not mark as UTF-8; None detects it.
    """
    _unpack_nested(path, output_directory, encoding, _SizeLimit(path), depth=0)


class _SizeLimit:
    def __init__(self, archive_path: Path) -> None:
        self.archive_path = archive_path
        self.limit_bytes = max(MIN_LIMIT_BYTES, MAX_EXPANSION_RATIO * archive_path.stat().st_size)
        self.reserved_bytes = 0

    def reserve_bytes(self, byte_count: int) -> None:
        self.reserved_bytes += max(byte_count, _MIN_MEMBER_BYTES)
        if self.reserved_bytes > self.limit_bytes:
            raise InputError(
                f"{self.archive_path}: unpacks to over {self.limit_bytes // 2**20:,} MiB, past the limit of "
                f"{MAX_EXPANSION_RATIO} times an archive's size; unpack it yourself if you trust it"
            )


def _unpack_nested(path: Path, output_directory: Path, encoding: str | None, limit: _SizeLimit, depth: int) -> None:
    output_directory.mkdir(parents=True)
    try:
        if path.suffix.lower() == ".zip":
            _unpack_zip(path, output_directory, encoding, limit)
        elif path.suffix.lower() == ".tsv":
            _unpack_image_table(path, output_directory, limit)
        else:
            _unpack_tar(path, output_directory, limit)
    except _READ_ERRORS as error:
        cause = re.sub(r"<ZipInfo filename=('[^']*').*>", r"\1", str(error).split("\n")[0])
        raise InputError(f"{path}: cannot be unpacked ({cause})") from error
    _remove_repeated_directory(output_directory)
    if depth == _MAX_NESTING_DEPTH:
        return
    for member in list_files(output_directory):
        stem = get_archive_stem(member)
        if stem and not member.with_name(stem).exists():
            _unpack_nested(member, member.with_name(stem), encoding, limit, depth + 1)
            member.unlink()


def _remove_repeated_directory(directory: Path) -> None:
    """`images.zip` may hold `images/a.jpg` or `a.jpg`; both become `images/a.jpg`."""
    inner = directory / directory.name
    if inner.is_dir() and not (inner / inner.name).exists() and len(list(directory.glob("[!._]*"))) == 1:
        for entry in inner.iterdir():
            entry.replace(directory / entry.name)
        inner.rmdir()


def _resolve_member(archive_path: Path, name: str, output_directory: Path) -> Path:
    member = PureWindowsPath(name)  # splits at both kinds of slash
    if member.anchor or ".." in member.parts:
        raise InputError(f"{archive_path}: the member {name[:80]!r} is outside the archive's directory")
    return output_directory.joinpath(*member.parts)


def _create_member(archive_path: Path, target: Path) -> IO[bytes]:
    if target.exists():
        raise InputError(f"{archive_path}: contains {target.name} twice")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.open("xb")


def _unpack_zip(path: Path, output_directory: Path, encoding: str | None, limit: _SizeLimit) -> None:
    with zipfile.ZipFile(path, metadata_encoding=_detect_name_encoding(path, encoding)) as archive:
        # Validate every member before writing any. zipfile reads no more than a member's declared size.
        for member in archive.infolist():
            _resolve_member(path, member.filename, output_directory)
            limit.reserve_bytes(member.file_size)
        for member in archive.infolist():
            if not member.filename.endswith(("/", "\\")):
                target = _resolve_member(path, member.filename, output_directory)
                with archive.open(member) as content, _create_member(path, target) as file:
                    shutil.copyfileobj(content, file)


def _detect_name_encoding(path: Path, encoding: str | None) -> str:
    """Windows writes member names in the system's code page, and macOS in UTF-8, both without setting the flag."""
    with zipfile.ZipFile(path) as archive:
        names = [member.orig_filename for member in archive.infolist() if not member.flag_bits & _UTF8_NAME_FLAG]
    content = "\n".join(name for name in names if not name.isascii()).encode("cp437")
    return decode_bytes(content, f"{path}: its list of file names", encoding).encoding


def _unpack_tar(path: Path, output_directory: Path, limit: _SizeLimit) -> None:
    # In stream mode tarfile keeps no index of the members.
    with tarfile.open(path, "r|*", stream=True) as archive:  # type: ignore[call-overload]
        while member := archive.next():
            target = _resolve_member(path, member.name, output_directory)
            limit.reserve_bytes(member.size)
            if member.islnk():
                target.parent.mkdir(parents=True, exist_ok=True)
                os.link(_resolve_member(path, member.linkname, output_directory), target)
            elif member.isfile():
                with _create_member(path, target) as file:
                    shutil.copyfileobj(archive.extractfile(member), file)
            elif not member.isdir():
                raise InputError(f"{path}: the member {member.name[:80]!r} is a symbolic link or a device, not a file")
        # tarfile treats truncation between two members, or a damaged header, as the end of the archive.
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise InputError(f"{path}: is truncated or damaged (no end-of-archive marker)")


def _unpack_image_table(path: Path, output_directory: Path, limit: _SizeLimit) -> None:
    """Each line is an image id, a tab and the image file in base64."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as table:
        for number, line in enumerate(iter(lambda: table.readline(MAX_IMAGE_LINE_BYTES), ""), 1):
            if len(line) == MAX_IMAGE_LINE_BYTES:
                raise InputError(f"{path}: line {number} is over the limit of {MAX_IMAGE_LINE_BYTES // 2**20} MiB")
            if not line.strip():
                continue
            image_id, tab, encoded = line.partition("\t")
            name = image_id.strip()
            if not (name and tab and name.isprintable()):
                raise InputError(f"{path}: line {number} is not an image id, a tab and base64")
            limit.reserve_bytes(len(encoded))
            target = _resolve_member(path, f"{name}.jpg", output_directory)
            # Both alphabets are accepted, padded or not. Invalid data leaves an empty file, reported as a broken photo.
            with _create_member(path, target) as file, suppress(ValueError):
                file.write(base64.urlsafe_b64decode(encoded.strip() + "=="))
