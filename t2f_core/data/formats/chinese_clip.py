"""Chinese-CLIP's training format: SPLIT_texts.jsonl, and SPLIT_imgs.tsv after it is unpacked to SPLIT_imgs/."""

from pathlib import Path

from t2f_core.data.formats.dataset import SPLIT_ALIASES, Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.matching import get_relative_name
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import find_paths
from t2f_core.data.readers.images import list_images
from t2f_core.data.report import Cause
from t2f_core.errors import InputError

MARKER_PATTERNS = ("*_texts.jsonl",)


def confirm_format(location: SourceLocation) -> bool:
    """Return whether `location` has an image table. The text files alone are not sufficient."""
    return bool(find_paths(location.photo_root, "*_imgs", "*_imgs.tsv"))


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the data set at `location` through `reader`."""
    root = location.photo_root
    directories = filter(Path.is_dir, find_paths(root, "*_imgs"))
    paths = {get_relative_name(path, root): path for directory in directories for path in list_images(directory)}
    # An id is looked up in its own split first, since splits may number their images separately.
    names_by_id = {path.stem: name for name, path in paths.items()}
    captions = []
    for path in location.marker_paths:
        split_name = path.stem.rpartition("_")[0]
        for number, record in enumerate(reader.read_records(path), 1):
            text = record.get("text")
            image_ids = record.get("image_ids", [])
            if not isinstance(text, str) or not isinstance(image_ids, list):
                raise InputError(f"{path}: record {number} needs a `text` and a list of `image_ids`")
            if not image_ids:
                reader.report.add_finding(Cause.UNLINKED_CAPTION, f"{path.name}, record {number}")
            has_own_table = (root / f"{split_name}_imgs").is_dir()
            for image_id in image_ids:
                name = f"{split_name}_imgs/{image_id}.jpg"
                captions.append(Caption(name if has_own_table else names_by_id.get(str(image_id), name), text))
    prefixes = {name: name.rpartition("_imgs/")[0].lower() for name in paths}
    splits = ((name, SPLIT_ALIASES[prefix]) for name, prefix in prefixes.items() if prefix in SPLIT_ALIASES)
    return DatasetListing(photos=paths, captions=captions, splits=splits)
