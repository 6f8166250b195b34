"""A user's own photos, described by tables or by a file for each photo.

This covers Hugging Face's imagefolder, kohya's training directories and unpacked WebDataset shards.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from t2f_core.data.formats import columns, sidecars
from t2f_core.data.formats.dataset import SPLIT_ALIASES, Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.matching import PhotoIndex, get_relative_name, strip_image_suffix
from t2f_core.data.formats.metadata import Metadata, drop_invalid_columns
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers import tables
from t2f_core.data.readers.directories import list_files
from t2f_core.data.readers.images import list_images
from t2f_core.data.readers.tables import MissingColumnsError, Table, load_table
from t2f_core.data.report import Cause
from t2f_core.errors import InputError

MARKER_PATTERNS = tuple(f"captions{suffix}" for suffix in tables.SUFFIXES if suffix != ".json")
_DESCRIPTION_SUFFIXES = (*sidecars.TEXT_SUFFIXES, *tables.SUFFIXES)
_SIDECAR_SUFFIXES = (*sidecars.TEXT_SUFFIXES, ".json")
_TRAINER_MASK = re.compile(r"(?i)-(?:mask|cond)label\.png$")
_MASK = re.compile(r"(?i)(?:^|/)masks?/(?:.*/)?([^/]+)\.png$|([^/]+)[-_.]mask\.png$")
_ACCEPTED_FORMATS = (
    "CelebA, Multi-Modal CelebA-HQ, CelebAText-HQ, Face2Text, COCO, COCO-CN, Flickr8k-CN, MSRP, Chinese-CLIP's TSV, "
    "WebDataset, or images with a table of image and caption columns or with a .txt or .caption file for each"
)


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the images at `location` with every table and caption file there, read through `reader`."""
    directory = location.directory
    builder = _ListingBuilder(reader, location)
    paths = [path for path in list_files(directory) if path.suffix.lower() in _DESCRIPTION_SUFFIXES and path.is_file()]
    candidates = (path for path in paths if path.suffix.lower() in _SIDECAR_SUFFIXES)
    sidecar_matches = list(sidecars.match_sidecars(candidates, directory, builder.photos))
    sidecar_paths = {path for path, _ in sidecar_matches}
    tables_by_path = _load_tables(reader, [path for path in paths if path not in sidecar_paths])

    # Captions come from one kind of file, so that a backup or an export beside it does not repeat them.
    caption_paths = [path for path, table in tables_by_path.items() if "caption" in table.headers]
    named_paths = _filter_by_stem(caption_paths, "captions") or _filter_by_stem(caption_paths, "metadata")
    if not named_paths:
        builder.add_sidecars(sidecar_matches)
    selected_paths = named_paths if named_paths or builder.metadata.captions else caption_paths
    for path, table in tables_by_path.items():
        if path in selected_paths or path not in caption_paths:
            builder.add_table(path, table)

    listing = builder.build_listing()
    if not builder.metadata.captions and listing.labels.empty:
        if tables_by_path:
            raise InputError(f"{next(iter(tables_by_path))}: contains no captions or labels")
        table_errors = reader.report.findings.get(Cause.UNREADABLE_TABLE)
        unknown_format = f"{directory}: not a known data set; accepted are {_ACCEPTED_FORMATS}"
        raise InputError(table_errors[0] if table_errors else unknown_format)
    return listing


def read_table_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the images at `location` with its one marker table, read through `reader`."""
    path = location.marker_paths[0]
    builder = _ListingBuilder(reader, location)
    builder.add_table(path, load_table(path, columns.TABLE_SCHEMA, reader.encoding))
    return builder.build_listing()


def _filter_by_stem(paths: list[Path], stem: str) -> list[Path]:
    return [path for path in paths if path.stem.lower() == stem]


def _load_tables(reader: SourceReader, paths: list[Path]) -> dict[Path, Table]:
    """Load the tables that describe images. Of `a.csv` and `a.xlsx`, only the first is used."""
    table_paths = [path for path in paths if path.suffix.lower() in tables.SUFFIXES]
    table_paths.sort(key=lambda path: tables.SUFFIXES.index(path.suffix.lower()))
    tables_by_path: dict[Path, Table] = {}
    loaded_stems: set[Path] = set()
    for path in table_paths:
        if path.with_suffix("") in loaded_stems:
            continue
        try:
            tables_by_path[path] = load_table(path, columns.TABLE_SCHEMA, reader.encoding)
            loaded_stems.add(path.with_suffix(""))
        except InputError as error:
            lacks_columns = isinstance(error, MissingColumnsError)
            if path.name.lower() in MARKER_PATTERNS or (path.stem.lower() == "metadata" and not lacks_columns):
                raise
            if not lacks_columns or path.stem.lower() == "metadata":
                reader.report.add_finding(Cause.UNREADABLE_TABLE, str(error))
                reader.mark_handled(path)
    return tables_by_path


class _ListingBuilder:
    """Accumulates one source's photos and their metadata."""

    def __init__(self, reader: SourceReader, location: SourceLocation) -> None:
        self.reader = reader
        self.directory = location.directory
        self.photo_root = location.photo_root
        self.photos = {get_relative_name(path, self.photo_root): path for path in list_images(self.photo_root)}
        self.metadata = Metadata()
        self._remove_masks()

    def _remove_masks(self) -> None:
        masks = {name: _MASK.search(name) for name in self.photos}
        stems = {strip_image_suffix(name).rpartition("/")[2] for name, mask in masks.items() if not mask}
        for name, mask in masks.items():
            if _TRAINER_MASK.search(name) or (mask and (mask[1] or mask[2]) in stems):
                self.reader.mark_handled(self.photos.pop(name))
                self.reader.report.add_finding(Cause.MASK, name)

    def add_table(self, path: Path, table: Table) -> None:
        name = get_relative_name(path, self.directory)
        self.reader.mark_handled(path, table.encoding)
        drop_invalid_columns(table)
        self._report_columns(name, table)
        index = self._index_photos(path.parent)
        for row in table.rows:
            if not row["image"]:
                text = next(value for value in row.values() if value)
                raise InputError(f"{path}: the row with {text[:40]!r} names no image")
            match = index.match_name(row["image"])
            image_id = get_relative_name(index.paths[match], self.photo_root) if match else row["image"]
            self.metadata.add_row(image_id, row, path)
        has_captions = table.rows and "caption" in table.headers
        if index.paths and has_captions and not any(index.match_name(row["image"]) for row in table.rows):
            example = f"{table.rows[0]['image']} is not a name like {next(iter(index.paths))}"
            raise InputError(f"{path}: names none of the photos in {index.directory} ({example})")

    def _index_photos(self, table_directory: Path) -> PhotoIndex:
        """A table that has photos below it describes those only: `train/` and `test/` may use the same names."""
        subdirectory = self.photo_root / table_directory.relative_to(self.directory)
        if subdirectory != self.photo_root:
            prefix = f"{get_relative_name(subdirectory, self.photo_root)}/"
            if paths := [path for name, path in self.photos.items() if name.startswith(prefix)]:
                return PhotoIndex(subdirectory, paths)
        return PhotoIndex(self.photo_root, self.photos.values())

    def _report_columns(self, name: str, table: Table) -> None:
        report = self.reader.report
        used = (column if column == header else f"{header} as {column}" for column, header in table.headers.items())
        report.notes.append(f"{name}: {len(table.rows):,} rows; columns read: {', '.join(used)}")
        for header in dict.fromkeys(table.unused_headers):
            report.add_finding(Cause.UNUSED_COLUMN, f"{header} in {name}")
        for sheet in table.unused_sheets:
            report.add_finding(Cause.UNUSED_SHEET, f"{sheet} in {name}")

    def add_sidecars(self, matches: list[tuple[Path, str]]) -> None:
        for path, image_id in matches:
            if path.suffix.lower() != ".json":
                texts = sidecars.read_captions(self.reader, path)
                self.metadata.captions += [Caption(image_id, text) for text in texts]
        self._add_json_sidecars([(path, image_id) for path, image_id in matches if path.suffix.lower() == ".json"])

    def _add_json_sidecars(self, matches: list[tuple[Path, str]]) -> None:
        """WebDataset repeats a text file's caption in the JSON file, so use that only for uncaptioned photos."""
        captioned_ids = {caption.image_id for caption in self.metadata.captions}
        unused_keys: dict[str, None] = {}
        for path, image_id in matches:
            try:
                table = self.reader.read_table(path, columns.SIDECAR_SCHEMA)
            except InputError as error:
                self.reader.report.add_finding(Cause.UNREADABLE_TABLE, str(error))
                self.reader.mark_handled(path)
                continue
            drop_invalid_columns(table)
            unused_keys |= dict.fromkeys(table.unused_headers)
            for row in table.rows:
                if image_id in captioned_ids:
                    row.pop("caption", None)
                self.metadata.add_row(image_id, row, path)
        for key in unused_keys:
            self.reader.report.add_finding(Cause.UNUSED_COLUMN, f"{key} in the photos' JSON files")

    def build_listing(self) -> DatasetListing:
        return DatasetListing(
            photos=self.photos,
            captions=self.metadata.captions,
            identities=self.metadata.identities,
            labels=self.metadata.build_labels(),
            splits=self.metadata.splits.items() or self._iterate_directory_splits(),
        )

    def _iterate_directory_splits(self) -> Iterator[tuple[str, str]]:
        for name in self.photos:
            aliases = [directory for directory in name.lower().split("/")[:-1] if directory in SPLIT_ALIASES]
            if aliases:
                yield name, SPLIT_ALIASES[aliases[0]]
