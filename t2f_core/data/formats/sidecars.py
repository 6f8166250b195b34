"""Caption files that each describe one photo: beside it, or in a parallel directory such as text/."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from t2f_core.data.formats.matching import get_relative_name, normalize_name, strip_image_suffix
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.text import split_lines
from t2f_core.data.report import Cause
from t2f_core.errors import InputError

TEXT_SUFFIXES = (".txt", ".caption")
_CAPTION_DIRECTORY = re.compile(r"(?:^|(?<=/))(?:(?:text|caption|prompt|description)s?|txt|文本|描述|标注)/")
_DOCUMENTS = ("readme", "license", "licence")
_MARKDOWN_HEADING = re.compile(r"^[ \t]*(?:#{1,6}[ \t]+\S|\*\*[^*\n]+\*\*[:：]?[ \t]*$)", re.MULTILINE)
_MARKDOWN_SYNTAX = re.compile(r"^[ \t]*(?:#{1,6}|[-*+>]|\d+\.)[ \t]+|^[ \t]*-{3,}[ \t]*$|\*\*", re.MULTILINE)


def read_captions(reader: SourceReader, path: Path) -> list[str]:
    """Return the captions at `path`, read through `reader`: one for each line, or one in all if it has headings."""
    text = reader.read_text(path)
    if _MARKDOWN_HEADING.search(text):
        reader.report.add_finding(Cause.MARKDOWN_CAPTION, path.name)
        return [" ".join(_MARKDOWN_SYNTAX.sub("", text).split())]
    return split_lines(text) or [""]


def match_sidecars(paths: Iterable[Path], directory: Path, photo_names: Iterable[str]) -> Iterator[tuple[Path, str]]:
    """Yield each of `paths` under `directory` with the one of `photo_names` that it describes.

    `a.txt` and `a.jpg.txt` describe `a.jpg`, and `text/a.txt` describes `a.jpg` in a sibling directory. A text file
    among these whose photo is absent is yielded with its own stem. Other files are not yielded.
    """
    index = _SidecarIndex(photo_names)
    matches = {path: index.match_sidecar(get_relative_name(path, directory)) for path in paths}
    matched_directories = {path.parent for path, names in matches.items() if names and path.suffix != ".json"}
    for path, names in matches.items():
        yield from ((path, name) for name in names)
        if names or path.suffix.lower() not in TEXT_SUFFIXES or path.stem.lower() in _DOCUMENTS:
            continue
        stem = get_relative_name(path.with_suffix(""), directory)
        if path.parent in matched_directories or _CAPTION_DIRECTORY.search(stem.lower()):
            yield path, stem


class _SidecarIndex:
    def __init__(self, photo_names: Iterable[str]) -> None:
        self.names_by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for name in photo_names:
            self.names_by_stem[normalize_name(strip_image_suffix(name))].append(name)
        self.siblings_by_prefix: dict[str, list[str]] = {}

    def match_sidecar(self, sidecar_name: str) -> list[str]:
        stem = sidecar_name.rpartition(".")[0]
        key = normalize_name(stem)
        names = self._find_photo_names(key)
        directory_match = _CAPTION_DIRECTORY.search(key)
        if names or not directory_match:
            # Photos whose names differ only in letter case each have their own file.
            return [name for name in names if strip_image_suffix(name) == stem] or names
        prefix = key[: directory_match.start()]
        ending = key[directory_match.end() :]
        candidates = [self._find_photo_names(f"{prefix}{sibling}{ending}") for sibling in self._list_siblings(prefix)]
        candidates = [names for names in candidates if names]
        if len(candidates) > 1:
            raise InputError(f"{sidecar_name}: could describe {candidates[0][0]} or {candidates[1][0]}; set `photos`")
        return candidates[0] if candidates else []

    def _list_siblings(self, prefix: str) -> list[str]:
        if prefix not in self.siblings_by_prefix:
            parts = (stem.removeprefix(prefix).partition("/") for stem in self.names_by_stem if stem.startswith(prefix))
            self.siblings_by_prefix[prefix] = sorted({name + slash if slash else "" for name, slash, _ in parts})
        return self.siblings_by_prefix[prefix]

    def _find_photo_names(self, key: str) -> list[str]:
        if key in self.names_by_stem:
            return self.names_by_stem[key]
        return [name for name in self.names_by_stem.get(strip_image_suffix(key), []) if normalize_name(name) == key]
