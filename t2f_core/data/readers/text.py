"""Decodes text files, and detects their encoding."""

import re
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from t2f_core.errors import InputError

# Detection among all encodings misidentifies short Chinese files. cp950 is Big5 as Windows writes it.
_CANDIDATE_ENCODINGS = ["utf_16", "gb18030", "cp950", "cp1252"]
# charset-normalizer's default, 0.2, rejects Chinese that is rich in punctuation.
_MAX_CHAOS = 0.6
# Two-byte UTF-8 sequences that are also common GBK characters, outside any Latin word: 女士 in GBK is Ůʿ in UTF-8.
_GBK_OR_UTF8 = re.compile(rb"(?:[\x00-\x7f]++|(?<![0-9A-Za-z])(?:[\xc2-\xdf][\xa1-\xbf])++(?![0-9A-Za-z]))++")
# GBK and Big5, each read as the other, give Greek, Cyrillic, kana, bopomofo, private-use and small-form characters.
_MOJIBAKE = re.compile(r"[\u0370-\u04ff\u3040-\u312f\ue000-\uf8ff\ufe50-\ufe6f]")
_ADVICE = "name its encoding (--encoding, or the source's `encoding` in params.yaml), or save it as UTF-8 with a BOM"


class DecodedText(NamedTuple):
    text: str
    encoding: str


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of the file at `path`. See `decode_bytes` for `encoding`."""
    return decode_file(path, encoding).text


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Return the non-empty, stripped lines of the file at `path`. See `decode_bytes` for `encoding`."""
    return split_lines(read_text(path, encoding))


def split_lines(text: str) -> list[str]:
    """Return the non-empty, stripped lines of `text`."""
    return [line for line in map(str.strip, text.split("\n")) if line]


def decode_file(path: Path, encoding: str | None = None) -> DecodedText:
    """Decode the file at `path`. See `decode_bytes` for `encoding`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return decode_bytes(content, str(path), encoding)


def decode_bytes(content: bytes, name: str, encoding: str | None = None) -> DecodedText:
    """Decode `content`, with every line end as a newline and without byte-order marks. Errors start with `name`.

    `encoding` applies to content that is not unambiguously UTF-8, so that a data set may hold files of both kinds.
    None detects it, and raises InputError where two encodings fit equally well.
    """
    encoding = "utf-8" if _is_unambiguous_utf8(content) else encoding or _detect_encoding(content, name)
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise InputError(f"{name}: unknown encoding {encoding!r}; use a name such as gbk, big5 or cp1252") from error
    except UnicodeError as error:
        raise InputError(f"{name}: not text in the encoding {encoding} ({error})") from error
    if "\0" in text:
        raise InputError(f"{name}: not text in the encoding {encoding}; {_ADVICE}")
    if not encoding.lower().startswith("utf"):
        _reject_utf8_lines(content, name)
    return DecodedText(text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n"), encoding)


def _is_unambiguous_utf8(content: bytes) -> bool:
    if b"\0" in content:
        return False
    if content.isascii():
        return True
    return content.decode(errors="ignore").encode() == content and not _GBK_OR_UTF8.fullmatch(content)


def _detect_encoding(content: bytes, name: str) -> str:
    if _GBK_OR_UTF8.fullmatch(content) and b"\0" not in content:
        raise InputError(f"{name}: could be in the encoding utf-8 or gb18030; {_ADVICE}")
    matches = list(from_bytes(content, cp_isolation=_CANDIDATE_ENCODINGS, threshold=_MAX_CHAOS))
    if not matches:
        raise InputError(f"{name}: not text in any one of UTF-8, UTF-16, GBK, Big5 and Windows-1252; {_ADVICE}")
    best = min(matches, key=lambda match: match.chaos)
    is_tied = sum(match.chaos == best.chaos for match in matches) > 1
    if is_tied or (not best.bom and _MOJIBAKE.search(str(best))):
        encodings = " or ".join(match.encoding for match in matches)
        raise InputError(f"{name}: its encoding is uncertain (perhaps {encodings}); {_ADVICE}")
    return best.encoding


def _reject_utf8_lines(content: bytes, name: str) -> None:
    """Files joined from two encodings often decode without an error, but with one part garbled."""
    for number, line in enumerate(content.splitlines(), 1):
        if not line.isascii() and _is_unambiguous_utf8(line):
            raise InputError(f"{name}: line {number} is UTF-8 and other lines have another encoding; save all as UTF-8")
