"""The config of a data source."""

from typing import Literal

from t2f_core.config import BaseConfig

MAX_TEXT_CHARACTERS = 2000


class SourceConfig(BaseConfig):
    """One data set, in its publisher's format."""

    path: str
    """The data set's directory, archive or caption file, under `data/`."""
    photos: str | None = None
    """The directory or archive of its photos. Null searches inside `path`."""
    captions: Literal["source", "grammar", "both"] = "both"
    """Which captions to use: the data set's own (`source`), those generated from its labels (`grammar`), or `both`."""
    split: Literal["drawn", "published"] = "drawn"
    """`drawn` samples a seeded split by identity; `published` keeps the publisher's split."""
    encoding: str | None = None
    """The encoding of its text files that are not UTF-8, such as `gbk`. Null detects it."""
