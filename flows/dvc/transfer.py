"""Transferring results between workers' clones: files through the DVC remote, and their digests as lock entries."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from dvc.exceptions import CheckoutError

from t2f_core.errors import InputError
from t2f_flows.dvc.lockfile import LockEntries, read_lock_entries, write_lock_entries
from t2f_flows.dvc.repository import open_repository
from t2f_flows.dvc.repro import reproduce_stage
from t2f_flows.processes.command import Command, LineLogger, Spawner, run_command, run_git

_LINK_STAGE = "link"  # its outputs are symbolic links, so every clone runs it


def pull_and_find_stale(names: Collection[str], log_line: LineLogger, spawn: Spawner) -> set[str]:
    """Pull the data and recorded outputs of the stages in `names`, and return those that DVC finds stale.

    `spawn` starts the `link` stage, and `log_line` receives its output.
    """
    with open_repository() as repo:
        stages = _get_stages(repo, names)
        for stage in stages:
            if stage.addressing != _LINK_STAGE and not all(output.use_cache for output in stage.outs):
                raise InputError(f"{stage.addressing}: workers cannot transfer an output with `cache: false`")
        _pull_data_sources(repo, stages)
    _create_links(log_line)
    if _LINK_STAGE in names:
        reproduce_stage(_LINK_STAGE, log_line, spawn)
    with open_repository() as repo:
        stages = _get_stages(repo, names)
        _pull_missing_outputs(repo, stages, allow_missing=True)
        _delete_untracked_files(stages, stages)
        with repo.lock:
            return {stage.addressing for stage in stages if stage.addressing != _LINK_STAGE and stage.changed()}


def pull_outputs(entries: LockEntries) -> None:
    """Write `entries` into the lock files, and pull the outputs that they name."""
    write_lock_entries(entries)
    with open_repository() as repo:
        _pull_missing_outputs(repo, _get_stages(repo, entries))


def reproduce_and_push_stage(
    name: str, upstream: LockEntries, worker_name: str, log_line: LineLogger, spawn: Spawner
) -> str:
    """Pull the outputs in `upstream`, reproduce the stage `name`, push its outputs, and return its lock entry.

    `spawn` starts its command unless a run cache has the result, and `log_line` receives the output.
    """
    with open_repository() as repo:
        _pull_data_sources(repo, _get_stages(repo, [name]))
    _create_links(log_line)
    write_lock_entries(upstream)
    with open_repository() as repo:
        stage, *upstream_stages = _get_stages(repo, [name, *upstream])
        _check_installation(repo, upstream_stages, worker_name)
        _pull_missing_outputs(repo, upstream_stages)
        _delete_untracked_files([stage], upstream_stages)
    reproduce_stage(name, log_line, spawn, pull=True)
    with open_repository() as repo:
        repo.push([name])
        repo.stage_cache.push(None)  # last, so that the run cache never names a file that the remote lacks
    return read_lock_entries([name])[name]


def _get_stages(repo: Any, names: Collection[str]) -> list[Any]:
    stages = {stage.addressing: stage for stage in repo.index.stages}
    unknown_names = set(names) - stages.keys()
    if unknown_names:
        raise InputError(f"{min(unknown_names)}: no such stage at this commit")
    return [stages[name] for name in names]


def _create_links(log_line: LineLogger) -> None:
    """This is a subprocess, because PYTHONPATH may name the commit's own t2f."""
    run_command(Command(["t2f", "stage", _LINK_STAGE], os.environ), log_line)


def _pull_data_sources(repo: Any, consumers: Iterable[Any]) -> None:
    """Pull what `dvc add` tracks: under `data/`, only what `consumers` depend on; elsewhere (models), everything."""
    dependencies = {source for stage in consumers for source in repo.index.graph.successors(stage)}
    sources = [stage for stage in repo.index.stages if stage.is_data_source]
    required = [source for source in sources if source in dependencies or Path(source.relpath).parts[0] != "data"]
    try:
        _pull_missing_outputs(repo, required)
    except CheckoutError as error:
        raise InputError(f"{', '.join(error.target_infos)}: not in the DVC remote; use `dvc push`") from error


def _pull_missing_outputs(repo: Any, stages: Iterable[Any], allow_missing: bool = False) -> None:
    names = [
        stage.addressing
        for stage in stages
        if any(output.use_cache and output.hash_info and output.status() for output in stage.outs)
    ]
    if names:
        repo.drop_data_index()  # it records a directory as empty if an earlier pull could not list it
        repo.pull(names, force=True, allow_missing=allow_missing)


def _delete_untracked_files(consumers: Iterable[Any], producers: Iterable[Any]) -> None:
    """In each directory that `consumers` depend on, delete all but the outputs of `producers`.

    DVC hashes the whole directory, including files left by other commits or by a killed stage.
    """
    outputs = [Path(out.fs_path).relative_to(Path.cwd()) for stage in producers for out in stage.outs if out.is_in_repo]
    dependencies = {Path(dep.fs_path) for stage in consumers for dep in stage.deps if dep.is_in_repo}
    output_directories = {parent.absolute() for output in outputs for parent in output.parents[:-1]}
    exclusions = ["--exclude=/" + re.sub(r"[\\*?[ ]", r"\\\g<0>", output.as_posix()) for output in outputs]
    for directory in dependencies & output_directories - {Path("data").absolute()}:
        run_git("clean", "-fdxq", *exclusions, "--", directory)


def _check_installation(repo: Any, upstream_stages: Iterable[Any], worker_name: str) -> None:
    """The stages after `link` digested some worker's code and model files. Raise InputError if this one's differ."""
    for stage in upstream_stages:
        if all(upstream.addressing != _LINK_STAGE for upstream in repo.index.graph.successors(stage)):
            continue
        for dependency in stage.deps:
            if dependency.def_path.startswith(".t2f/") and dependency.status():
                subject = "local model files" if dependency.def_path.endswith("/files") else "t2f source files"
                raise InputError(f"worker {worker_name}: its {subject} differ from those that {stage.addressing} read")
