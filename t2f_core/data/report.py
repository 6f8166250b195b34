"""The findings of reading a source: excluded files and rows, and warnings."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

_LISTED_NAME_COUNT = 10


class Cause(StrEnum):
    """Why a file, photo or row was excluded, or was kept with a warning."""

    BROKEN_PHOTO = "left out, broken photos"
    UNSUPPORTED_PHOTO = "left out, photos in an unsupported format (export them as JPEG)"
    BROKEN_LINK = "left out, broken links"
    MASK = "left out, masks"
    LONG_CAPTION = "left out, captions over the length limit"
    EMPTY_CAPTION = "left out, empty captions"
    UNLINKED_CAPTION = "left out, captions that name no image"
    UNREADABLE_TABLE = "left out, unreadable tables"
    UNUSED_COLUMN = "left out, unused columns"
    UNUSED_SHEET = "left out, sheets without the required columns"
    UNNAMED_PHOTO = "left out, photos that the source does not name"
    UNREAD_FILE = "left out, files that are not read"
    LABELS_WITHOUT_PHOTO = "left out, label rows without a photo"
    CAPTION_WITHOUT_PHOTO = "kept for the text encoder only, captioned names without a photo"
    PHOTO_WITHOUT_CAPTION = "kept, photos without a caption"
    PHOTO_WITHOUT_LABELS = "kept, photos without labels"
    PHOTO_WITHOUT_IDENTITY = "kept, photos without an identity, each counted as a person"
    MARKDOWN_CAPTION = "kept, Markdown files, each read as one caption"
    NO_FACE = "kept, photos in which no face was found, centre-cropped"
    SEVERAL_FACES = "kept, photos with several faces, cropped to the largest"


@dataclass
class SourceReport:
    format_name: str = ""
    encodings: Counter[str] = field(default_factory=Counter)  # the file count per encoding
    notes: list[str] = field(default_factory=list)
    findings: defaultdict[Cause, list[str]] = field(default_factory=lambda: defaultdict(list))
    original_paths: dict[str, str] = field(default_factory=dict)  # by temporary directory

    def add_finding(self, cause: Cause, name: str) -> None:
        """Record that `cause` applies to the file, photo or column `name`."""
        self.findings[cause].append(self.restore_paths(name).encode(errors="backslashreplace").decode())

    def count_findings(self, cause: Cause) -> int:
        """Return how many names `cause` applies to."""
        return len(self.findings.get(cause, ()))

    def restore_paths(self, message: str) -> str:
        """Return `message` with each temporary unpacking directory replaced by its original path."""
        for temporary_path, original_path in self.original_paths.items():
            message = message.replace(temporary_path, original_path)
        return message

    def format_notes(self) -> Iterator[str]:
        """Yield a line for the encodings, and one for each note."""
        if self.encodings:
            counts = (f"{name} ({count:,} file{'s' * (count > 1)})" for name, count in self.encodings.most_common())
            yield f"encoding: {', '.join(counts)}"
        yield from map(self.restore_paths, self.notes)

    def format_findings(self) -> Iterator[str]:
        """Yield a line for each cause, with its count and its first names."""
        for cause in Cause:
            if names := self.findings.get(cause):
                remainder = len(names) - _LISTED_NAME_COUNT
                ending = f"; and {remainder:,} more" if remainder > 0 else ""
                yield f"{cause} ({len(names):,}): {'; '.join(names[:_LISTED_NAME_COUNT])}{ending}"
