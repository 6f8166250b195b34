"""The listing that every data set format is read into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

# In order: CelebA's alignment, CelebA-HQ's alignment, an unaligned portrait, and not a portrait.
Framing = Literal["celeba", "celeba-hq", "face", "scene"]


class SourceLocation(NamedTuple):
    """The paths of one data set."""

    directory: Path
    marker_paths: list[Path]  # the files that match its format's marker patterns
    photo_directory: Path | None  # the source's `photos` parameter

    @property
    def photo_root(self) -> Path:
        return self.photo_directory or self.directory


class Caption(NamedTuple):
    image_id: str
    text: str
    pair_id: str | None = None


@dataclass(frozen=True)
class DatasetListing:
    """A listing, keyed by image id. No photo has been opened yet."""

    photos: Mapping[str, Path] = field(default_factory=dict)
    framing: Framing = "face"
    captions: Iterable[Caption] = ()
    identities: Mapping[str, str] = field(default_factory=dict)
    labels: pd.DataFrame = field(default_factory=pd.DataFrame)  # a boolean column per label
    landmarks: pd.DataFrame = field(default_factory=pd.DataFrame)  # ten columns, in the photo's pixels
    # (image id, split). A generator, so that the publisher's lists are read only on demand.
    splits: Iterable[tuple[str, str]] = ()


# Publishers' names for the splits.
SPLIT_ALIASES = {"train": "train", **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"), "test": "test"}
