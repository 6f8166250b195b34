"""Mirroring a stage's resume checkpoints to the DVC remote, so that another machine can continue it."""

import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from t2f_core.io.files import write_atomically
from t2f_flows import qualify_name
from t2f_flows.dvc.repository import open_repository
from t2f_flows.errors import StageError
from t2f_flows.processes.command import Command, LineLogger, Process, Spawner
from t2f_tasks.common.checkpoints import Retention, delete_cached_checkpoints, get_retention
from t2f_tasks.workspace import paths

_REMOTE_PREFIX = ("checkpoints", "v1")  # the version of the layout below it
_POLL_SECONDS = 5
_RETRY_SECONDS = 30

type _Signature = tuple[int, int]  # modification time in nanoseconds, and size


class CheckpointMirror:
    def __init__(self, stage_name: str, log_line: LineLogger) -> None:
        """The copy, in the default remote, of the checkpoints of `stage_name`. `log_line` receives progress."""
        with open_repository() as repo:
            remote = repo.cloud.get_remote()
        self._fs = remote.fs
        self._remote_root = self._fs.join(remote.path, *_REMOTE_PREFIX, qualify_name("t2f"), *stage_name.split("/"))
        self._local_root = (paths.CHECKPOINTS / stage_name).absolute()
        self._log_line = log_line
        self._mirrored: dict[Path, _Signature] = {}  # the remote's files, by local path

    def download_files(self) -> None:
        """Download the files that this machine lacks. Raises StageError: a retry costs less than retraining."""
        try:
            for path in self._list_remote_files():
                remote_path = self._get_remote_path(path)
                if path.suffix == ".tmp":  # an interrupted upload
                    self._fs.rm_file(remote_path)
                    continue
                if not path.exists() or path.stat().st_size != self._fs.size(remote_path):
                    with write_atomically(path) as temporary_path:
                        self._fs.get_file(remote_path, str(temporary_path))
                    self._log_line(f"Downloaded the checkpoint {path.relative_to(self._local_root)}")
                self._mirrored[path] = _get_signature(path)
        except Exception as error:  # each storage driver has its own exception classes
            raise StageError(f"could not download the checkpoints from the DVC remote: {error}") from error

    def upload_files(self) -> bool:
        """Upload new checkpoints, and only then delete those that they replace. Returns whether that succeeded."""
        try:
            files = (path for path in self._local_root.rglob("[!.]*") if path.is_file())
            signatures = {path: _get_signature(path) for path in files}
            selected = _select_files(signatures)
            changed = [path for path in sorted(selected) if self._mirrored.get(path) != signatures[path]]
            for path in changed:
                remote_path = self._get_remote_path(path)
                self._fs.makedirs(self._fs.parent(remote_path), exist_ok=True)
                self._fs.put_file(str(path), remote_path)
                self._mirrored[path] = signatures[path]
            changed_directories = {path.parent for path in changed}
            for path in self._mirrored.keys() - selected:
                if path.parent in changed_directories or (changed and path not in signatures):
                    del self._mirrored[path]
                    self._fs.rm_file(self._get_remote_path(path))
        except FileNotFoundError:  # the stage replaced a checkpoint meanwhile
            return False
        except Exception as error:  # training continues while the remote is unreachable
            self._log_line(f"Could not upload a checkpoint to the DVC remote: {error}")
            return False
        return True

    def upload_until(self, stopped: threading.Event) -> None:
        delay = _POLL_SECONDS
        while not stopped.wait(delay):
            delay = _POLL_SECONDS if self.upload_files() else _RETRY_SECONDS

    def delete_files(self) -> None:
        """Delete the remote's copy, and this machine's, which a later run would upload again."""
        shutil.rmtree(self._local_root, ignore_errors=True)
        try:
            for path in self._mirrored:
                self._fs.rm_file(self._get_remote_path(path))
        except Exception as error:  # the stage's outputs are already pushed
            self._log_line(f"Could not delete a checkpoint from the DVC remote: {error}")

    def _list_remote_files(self) -> list[Path]:
        remote_paths = self._fs.find(self._remote_root) if self._fs.exists(self._remote_root) else []
        names = (self._fs.relparts(remote_path, self._remote_root) for remote_path in remote_paths)
        return sorted(self._local_root.joinpath(*parts) for parts in names if ".." not in parts)

    def _get_remote_path(self, path: Path) -> str:
        return str(self._fs.join(self._remote_root, *path.relative_to(self._local_root).parts))


def _get_signature(path: Path) -> _Signature:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _select_files(signatures: dict[Path, _Signature]) -> set[Path]:
    """Of each directory's `.pt` files, the newest and the one with the most examples; and every other file."""
    selected = {path for path in signatures if path.suffix != ".pt"}
    checkpoints_by_directory = defaultdict(list)
    for path in signatures.keys() - selected:
        checkpoints_by_directory[path.parent].append(path)
    for checkpoints in checkpoints_by_directory.values():
        selected |= {max(checkpoints), max(checkpoints, key=lambda path: (signatures[path][0], path))}
    return selected


@contextmanager
def mirror_checkpoints(address: str, log_line: LineLogger, spawn: Spawner) -> Iterator[Spawner]:
    """Wrap `spawn`, so that the stage at DVC's `address` starts from the remote's checkpoints and uploads its own.

    Nothing is transferred if the run cache has the result. The block must push the stage's outputs.
    """
    dvc_file, _, name = address.rpartition(".yaml:")
    stage_name = f"{Path(dvc_file).parent.name}/{name}" if dvc_file else name
    mirror = CheckpointMirror(stage_name, log_line)
    stopped = threading.Event()
    uploader = threading.Thread(target=mirror.upload_until, args=(stopped,), daemon=True)

    def download_and_spawn(command: Command, output_fd: int) -> Process:
        if uploader.ident is None:
            delete_cached_checkpoints()  # else the stage would delete the download, for an earlier run's marker
            mirror.download_files()
            uploader.start()
        return spawn(command, output_fd)

    def finish_mirroring(is_obsolete: bool) -> None:
        stopped.set()
        if uploader.ident is None:
            return
        uploader.join()
        if is_obsolete:
            mirror.delete_files()
        else:
            mirror.upload_files()

    try:
        yield download_and_spawn
    except Exception:
        finish_mirroring(is_obsolete=False)
        raise
    else:
        finish_mirroring(is_obsolete=get_retention(stage_name) is Retention.UNTIL_CACHED)
    finally:
        stopped.set()  # after a stop signal there is no time for an upload
