"""Matches the names in a caption file to the photos in a directory."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from t2f_core.data.readers.images import SUFFIXES, list_images
from t2f_core.errors import InputError


class PhotoIndex:
    """Photos by relative name. A name may omit leading directories, zeros or the extension, if it is unambiguous."""

    def __init__(self, directory: Path, paths: Iterable[Path] | None = None) -> None:
        """Index `paths`, by default every image under `directory`."""
        self.directory = directory
        paths = list_images(directory) if paths is None else paths
        self.paths = {get_relative_name(path, directory): path for path in paths}
        self._by_tail: defaultdict[str, list[str]] = defaultdict(list)
        for name in self.paths:
            for tail in _list_path_tails(normalize_name(name)):
                self._by_tail[tail].append(name)
                self._by_tail[strip_image_suffix(tail)].append(name)

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        """Names by number without leading zeros, since a spreadsheet converts the name 001 to the number 1."""
        by_number: dict[str, list[str]] = {}
        for number in filter(str.isdecimal, self._by_tail):
            by_number.setdefault(number.lstrip("0") or "0", []).extend(self._by_tail[number])
        return by_number

    def match_name(self, name: str) -> str | None:
        """Return the relative name of the photo that `name` refers to, or None."""
        if name in self.paths:
            return name
        key = normalize_name(name)
        matches = self._by_tail.get(key) or self._by_tail.get(strip_image_suffix(key)) or self._by_number.get(key, [])
        if len(matches) > 1:
            keys = {match: normalize_name(match) for match in matches}
            matches = [match for match in matches if key in (keys[match], strip_image_suffix(keys[match]))] or matches
        if len(matches) > 1:
            raise InputError(f"{self.directory}: {name} could be {matches[0]} or {matches[1]}; give its relative path")
        if matches:
            return matches[0]
        if PureWindowsPath(key).root or {normalize_name(self.directory.name), ".."} & set(key.split("/")[:-1]):
            # The name is relative to a parent directory, or is an absolute path of another machine.
            pairs = ((match, tail) for tail in _list_path_tails(key) for match in self._by_tail.get(tail, []))
            return next((match for match, tail in pairs if normalize_name(match) == tail), None)
        return None

    def resolve_paths(self, names: Iterable[str]) -> dict[str, Path]:
        """Return the path for each of `names` that matches a photo."""
        return {name: self.paths[photo_name] for name in dict.fromkeys(names) if (photo_name := self.match_name(name))}


def get_relative_name(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, with non-UTF-8 bytes escaped, since Parquet cannot store them."""
    name = "/".join(path.parts[len(directory.parts) :])
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def strip_image_suffix(name: str) -> str:
    """Return `name` without its extension, if that is an image's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def normalize_name(name: str) -> str:
    """Return `name` in the form that is compared: macOS stores accents decomposed, and Windows ignores case."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def _list_path_tails(key: str) -> list[str]:
    parts = key.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
