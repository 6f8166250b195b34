"""CelebA: flat, the publisher's Img/, Anno/ and Eval/ directories, or Kaggle's CSV files."""

from functools import partial

from t2f_core.data.formats import annotations
from t2f_core.data.formats.dataset import DatasetListing, SourceLocation
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import find_paths
from t2f_core.data.readers.images import list_images

_PHOTO_PATHS = ("img_align_celeba", "Img/img_align_celeba", "img_align_celeba_png", "Img/img_align_celeba_png")
MARKER_PATTERNS = ("list_attr_celeba.txt", "Anno/list_attr_celeba.txt", "list_attr_celeba.csv", *_PHOTO_PATHS)


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the data set at `location` through `reader`."""
    directory, _, photo_directory = location
    find_file = partial(annotations.find_annotation, directory)
    attribute_path = find_file("list_attr_celeba.txt")
    if attribute_path is None:
        reader.report.notes.append("no list_attr_celeba.txt or .csv, so the photos have no labels")
    photo_directory = photo_directory or next(iter(find_paths(directory, *_PHOTO_PATHS)), directory)
    return DatasetListing(
        # The annotations name the PNG release's photos as .jpg too.
        photos={f"{path.stem}.jpg": path for path in list_images(photo_directory)},
        framing="celeba",
        identities=annotations.read_identities(reader, find_file("identity_CelebA.txt")),
        labels=annotations.read_attributes(reader, attribute_path),
        landmarks=annotations.read_landmarks(reader, find_file("list_landmarks_align_celeba.txt")),
        splits=annotations.read_partition(reader, find_file("list_eval_partition.txt")),
    )
