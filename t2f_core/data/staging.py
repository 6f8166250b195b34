"""Unpacks a source's archives into a temporary directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from t2f_core.data.readers.archives import get_archive_stem, unpack_archive
from t2f_core.data.readers.directories import list_files
from t2f_core.data.readers.images import SUFFIXES
from t2f_core.data.report import SourceReport
from t2f_core.runtime.progress import create_progress_bar

# If unarchived images exceed this fraction of the archives' bytes, the archives are assumed to be backups.
_MAX_LOOSE_IMAGE_SHARE = 0.1


@contextmanager
def stage_archives(
    path: Path, encoding: str | None, scratch_directory: Path | None, report: SourceReport
) -> Iterator[Path]:
    """Yield `path`, or a temporary directory in `scratch_directory` with its files linked and its archives unpacked.

    `encoding` is that of the archives' member names. `report` records the temporary directory's original path.
    """
    files = list_files(path) if path.is_dir() else [path]
    archives = _select_archives(files)
    if not archives:
        yield path
        return
    if scratch_directory:
        scratch_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="t2f-unpacked-", dir=scratch_directory) as temporary_directory:
        root = Path(temporary_directory).absolute() / (archives.get(path) or path.absolute().name)
        report.original_paths[str(root)] = str(path)
        with create_progress_bar(f"unpacking {path.name}", len(files)) as bar:
            for file in files:
                target = root / file.relative_to(path)
                if file in archives:
                    unpack_archive(file, root if file == path else target.with_name(archives[file]), encoding)
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.symlink_to(file.absolute())
                bar.update()
        report.notes.append(f"unpacked {len(archives):,} archive{'s' * (len(archives) > 1)}")
        yield root


def _select_archives(files: list[Path]) -> dict[Path, str]:
    """Return the archives to unpack, each with the name of its output directory."""
    archives: dict[Path, str] = {}
    output_directories: set[Path] = set()
    for file in files:
        stem = get_archive_stem(file)
        if not stem or not file.is_file() or file.with_name(stem) in output_directories:
            continue
        if len(files) == 1 or not file.with_name(stem).exists():
            archives[file] = stem
            output_directories.add(file.with_name(stem))
    if not archives:
        return {}
    image_bytes = sum(file.stat().st_size for file in files if file.suffix.lower() in SUFFIXES and file.is_file())
    archive_bytes = sum(file.stat().st_size for file in archives)
    return archives if image_bytes <= _MAX_LOOSE_IMAGE_SHARE * archive_bytes else {}
