"""Opens a source, validates its listing and reports what is excluded. `t2f init` and ingestion share this."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from t2f_core.data import formats
from t2f_core.data.config import MAX_TEXT_CHARACTERS, SourceConfig
from t2f_core.data.formats.dataset import Caption, DatasetListing
from t2f_core.data.formats.matching import get_relative_name
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers import images
from t2f_core.data.readers.directories import is_broken_link, list_files
from t2f_core.data.report import Cause, SourceReport
from t2f_core.data.staging import stage_archives
from t2f_core.errors import InputError
from t2f_core.runtime.progress import create_progress_bar

MAX_LOST_SHARE = 0.1
_UNUSED_SPLIT_NOTE = "its own split is not used; to keep it, set `split: published` for this source"


@dataclass
class OpenSource:
    """A source whose listing has been read. Its photos can be decoded until its context ends."""

    name: str
    dataset: DatasetListing
    report: SourceReport = field(default_factory=SourceReport)
    captions: list[Caption] = field(default_factory=list)  # the valid captions, sorted by image id
    published_splits: Mapping[str, str] = field(default_factory=dict)
    decoded_ids: list[str] = field(default_factory=list)

    def decode_photos[Result](self, decode: Callable[[Path], Result], action: str) -> Iterator[tuple[str, Result]]:
        """Yield each image id with the result of `decode`, under a progress bar that `action` names.

        Broken photos are reported and skipped. Raises InputError once over MAX_LOST_SHARE of the photos are lost.
        """
        with create_progress_bar(f"{action} {self.name}", len(self.dataset.photos)) as bar:
            for image_id, path in sorted(self.dataset.photos.items()):
                bar.update()
                try:
                    result = decode(path)
                except InputError as error:
                    self.report.add_finding(Cause.BROKEN_PHOTO, str(error))
                    self.check_lost_photos()
                    continue
                self.decoded_ids.append(image_id)
                yield image_id, result

    def check_lost_photos(self) -> None:
        """Raise InputError if over MAX_LOST_SHARE of the photos are broken or in an unsupported format."""
        broken = self.report.findings[Cause.BROKEN_PHOTO]
        unsupported = self.report.findings[Cause.UNSUPPORTED_PHOTO]
        photo_count = len(self.dataset.photos) + len(unsupported)
        if len(broken) + len(unsupported) > MAX_LOST_SHARE * photo_count:
            example = broken[-1] if broken else f"{unsupported[0]}: an unsupported format; export it as JPEG"
            share = f"over {MAX_LOST_SHARE:.0%} of its {photo_count} photos"
            raise InputError(f"{self.name}: {share} are broken or unreadable, such as {example}")

    def get_identity(self, image_id: str) -> str:
        """Return the person in the photo `image_id`, or `image_id` itself where that is unknown."""
        return self.dataset.identities.get(image_id, image_id)

    def finish_report(self) -> dict[str, int]:
        """Report the image ids that lack a photo, caption, labels or identity, and return the source's counts."""
        photo_ids = set(self.decoded_ids)
        captioned_ids = {caption.image_id for caption in self.captions}
        labelled_ids = set(self.dataset.labels.index)
        self._report_names(Cause.CAPTION_WITHOUT_PHOTO, captioned_ids - photo_ids if photo_ids else ())
        self._report_names(Cause.LABELS_WITHOUT_PHOTO, labelled_ids - photo_ids)
        self._report_names(Cause.PHOTO_WITHOUT_CAPTION, photo_ids - captioned_ids if captioned_ids else ())
        self._report_names(Cause.PHOTO_WITHOUT_LABELS, photo_ids - labelled_ids if labelled_ids else ())
        if self.dataset.identities:
            self._report_names(Cause.PHOTO_WITHOUT_IDENTITY, photo_ids - self.dataset.identities.keys())
        return {
            "photos": len(photo_ids),
            "people": len({self.get_identity(image_id) for image_id in photo_ids}),
            "captions": len(self.captions),
            "broken": self.report.count_findings(Cause.BROKEN_PHOTO),
            "without_face": self.report.count_findings(Cause.NO_FACE),
            "several_faces": self.report.count_findings(Cause.SEVERAL_FACES),
            "photos_without_caption": len(photo_ids - captioned_ids),
            "captions_without_photo": sum(caption.image_id not in photo_ids for caption in self.captions),
            "rows_without_photo": len(labelled_ids - photo_ids),
            "empty_captions": self.report.count_findings(Cause.EMPTY_CAPTION),
            "long_captions": self.report.count_findings(Cause.LONG_CAPTION),
        }

    def _report_names(self, cause: Cause, names: Iterable[str]) -> None:
        for name in sorted(names):
            self.report.add_finding(cause, name)


@contextmanager
def open_source(name: str, config: SourceConfig, scratch_directory: Path | None = None) -> Iterator[OpenSource]:
    """Read and check the listing of `config`, which messages call `name`.

    Archives are unpacked under `scratch_directory` (by default the system's) until the context ends.
    """
    reader = SourceReader(config.encoding)
    report = reader.report
    stage_path = partial(stage_archives, encoding=config.encoding, scratch_directory=scratch_directory, report=report)
    with ExitStack() as stack:
        try:
            path = stack.enter_context(stage_path(Path(config.path)))
            photo_directory = stack.enter_context(stage_path(Path(config.photos))) if config.photos else None
            source = _read_listing(name, config, reader, path, photo_directory)
        except InputError as error:
            raise InputError(report.restore_paths(str(error))) from error
        yield source


def inspect_source(source: OpenSource) -> list[str]:
    """Check that the photos of `source` decode, and return the lines of its report."""
    for _ in source.decode_photos(images.check_image, "checking"):
        pass
    counts = source.finish_report()
    totals = {key: counts[key] for key in ("photos", "captions")}
    if source.dataset.identities and counts["photos"]:
        totals["people"] = counts["people"]
    if not source.dataset.labels.empty:
        totals["label columns"] = source.dataset.labels.shape[1]
    summary = ", ".join(f"{key} {count:,}" for key, count in totals.items())
    details = [*source.report.format_notes(), *source.report.format_findings()]
    return [f"{source.name}: layout {source.report.format_name}, {summary}", *(f"  {line}" for line in details)]


def _read_listing(
    name: str, config: SourceConfig, reader: SourceReader, path: Path, photo_directory: Path | None
) -> OpenSource:
    dataset = formats.read_dataset(path, photo_directory, reader)
    source = OpenSource(name, dataset, reader.report, _select_captions(dataset.captions, reader.report))
    if config.split == "published":
        source.published_splits = _read_published_splits(dataset, config.path)
    else:
        with suppress(InputError):  # a damaged split list is an error only with `split: published`
            if {split for _, split in dataset.splits} - {"train"}:
                reader.report.notes.append(_UNUSED_SPLIT_NOTE)
    _check_caption_lengths(source, config.path)
    if not dataset.photos and not source.captions:
        raise InputError(f"{config.path}: contains no photos and no captions")
    if photo_directory and not dataset.photos:
        raise InputError(f"{config.photos}: contains none of the photos that {config.path} names")
    for directory in (path, photo_directory):
        if directory and directory.is_dir():
            _report_unused_files(directory, dataset, reader)
    source.check_lost_photos()
    _check_join(source, config.path)
    if dataset.photos and dataset.framing != "scene" and not dataset.identities:
        reader.report.notes.append("no identities, so different photos of one person can be in both training and test")
    return source


def _select_captions(captions: Iterable[Caption], report: SourceReport) -> list[Caption]:
    usable = []
    for caption in sorted(captions, key=lambda caption: caption.image_id):
        # JSON can hold half of a surrogate pair, which Parquet cannot.
        text = " ".join(caption.text.encode(errors="ignore").decode().split())
        if not text:
            report.add_finding(Cause.EMPTY_CAPTION, caption.image_id)
        elif len(text) > MAX_TEXT_CHARACTERS:
            report.add_finding(Cause.LONG_CAPTION, caption.image_id)
        else:
            usable.append(caption if text == caption.text else caption._replace(text=text))
    return usable


def _check_caption_lengths(source: OpenSource, path: str) -> None:
    long_ids = source.report.findings[Cause.LONG_CAPTION]
    caption_count = len(source.captions) + len(long_ids)
    if len(long_ids) > MAX_LOST_SHARE * caption_count:
        share = f"over {MAX_LOST_SHARE:.0%} of its {caption_count} captions"
        raise InputError(f"{path}: {share} exceed {MAX_TEXT_CHARACTERS} characters, such as that of {long_ids[0]}")


def _check_join(source: OpenSource, path: str) -> None:
    """A subset of the photos, or of the captions, is valid. Unmatched ids in both indicate mismatched names."""
    named_ids = {caption.image_id for caption in source.dataset.captions}
    unmatched_names = named_ids - source.dataset.photos.keys()
    unmatched_photos = source.dataset.photos.keys() - named_ids
    if min(len(unmatched_names), len(unmatched_photos)) > MAX_LOST_SHARE * len(source.dataset.photos):
        raise InputError(
            f"{path}: over {MAX_LOST_SHARE:.0%} of its captions miss their photos: {len(unmatched_names):,} names such "
            f"as {min(unmatched_names)} match no photo, and {len(unmatched_photos):,} photos such as "
            f"{min(unmatched_photos)} have no caption"
        )


def _report_unused_files(directory: Path, dataset: DatasetListing, reader: SourceReader) -> None:
    photo_paths = set(map(str, dataset.photos.values()))
    photo_stems = {os.path.splitext(path)[0] for path in photo_paths}
    handled_paths = set(map(os.path.abspath, reader.handled_paths))
    for path in list_files(directory):
        if str(path) in photo_paths or os.path.abspath(path) in handled_paths:
            continue
        suffix = path.suffix.lower()
        if is_broken_link(path):
            cause = Cause.BROKEN_LINK
        elif suffix in images.UNSUPPORTED_SUFFIXES and str(path.with_suffix("")) not in photo_stems:
            cause = Cause.UNSUPPORTED_PHOTO
        else:
            cause = Cause.UNNAMED_PHOTO if suffix in images.SUFFIXES else Cause.UNREAD_FILE
        reader.report.add_finding(cause, get_relative_name(path, directory))
        reader.mark_handled(path)


def _read_published_splits(dataset: DatasetListing, path: str) -> dict[str, str]:
    splits: dict[str, str] = {}
    for image_id, split in dataset.splits:
        if splits.setdefault(image_id, split) != split:
            raise InputError(f"{path}: the publisher's split overlaps: {image_id} is in {splits[image_id]} and {split}")
    if not splits:
        raise InputError(f"{path}: has no published split; set split to drawn")
    return splits
