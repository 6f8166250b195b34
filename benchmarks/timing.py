"""Timing jobs in interleaved runs, each in its own process, and measuring their peak memory."""

import multiprocessing
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_POLL_SECONDS = 0.1
_workloads: list[Callable[[], Any]] = []


class TimedResult(NamedTuple):
    """The result of a workload that times itself, in order to exclude its evaluations."""

    seconds: float
    output: Any


@dataclass
class TimedJob:
    seconds: list[float] = field(default_factory=list, init=False)
    peak_bytes: int = field(default=0, init=False)
    output: Any = field(default=None, init=False)

    def run_once(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def summarize(self) -> dict[str, float]:
        times = {"median_s": self.median, "min_s": min(self.seconds), "max_s": max(self.seconds)}
        return {key: float(f"{value:.4g}") for key, value in times.items()} | {
            "runs": len(self.seconds),
            "peak_mb": round(self.peak_bytes / 1e6),
        }

    @contextmanager
    def _track_peak_memory(self, pid: int) -> Iterator[None]:
        """Raise `peak_bytes` to the peak RSS of the process `pid` or of any one descendant."""

        def poll_memory() -> None:
            while not stop_event.wait(_POLL_SECONDS if self.peak_bytes else _POLL_SECONDS / 4):
                with suppress(psutil.Error):
                    root = psutil.Process(pid)
                    processes = [root, *root.children(recursive=True)]
                    self.peak_bytes = max(self.peak_bytes, *(process.memory_info().rss for process in processes))

        stop_event = threading.Event()
        thread = threading.Thread(target=poll_memory)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


class CommandJob(TimedJob):
    """A subprocess, timed from start to exit. `output` is its stdout."""

    def __init__(self, *arguments: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.arguments = [str(argument) for argument in arguments]
        self.cwd = cwd
        self.env = os.environ | dict(env or {})

    def run_once(self) -> None:
        start = time.perf_counter()
        process = subprocess.Popen(
            self.arguments, cwd=self.cwd, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        with self._track_peak_memory(process.pid):
            self.output, stderr = process.communicate()
            self.seconds.append(time.perf_counter() - start)
        if process.returncode:
            raise RuntimeError(f"{' '.join(self.arguments)} failed:\n{stderr[-2000:]}")


class WorkerJob(TimedJob):
    """`prepare(*arguments)` runs once, untimed, and returns the workload, which must synchronise with its device."""

    def __init__(self, prepare: Callable[..., Callable[[], Any]], *arguments: object) -> None:
        super().__init__()
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.pid = self.pool.submit(_prepare_workload, prepare, arguments).result()

    def run_once(self) -> None:
        with self._track_peak_memory(self.pid):
            seconds, self.output = self.pool.submit(_time_workload).result()
        self.seconds.append(seconds)

    def close(self) -> None:
        self.pool.shutdown()


def _prepare_workload(prepare: Callable[..., Callable[[], Any]], arguments: Sequence[object]) -> int:
    _workloads.append(prepare(*arguments))
    return os.getpid()


def _time_workload() -> TimedResult:
    start = time.perf_counter()
    output = _workloads[0]()
    return output if isinstance(output, TimedResult) else TimedResult(time.perf_counter() - start, output)


def run_benchmark(*jobs: TimedJob, run_count: int, warm_up: bool = True) -> None:
    """Time `jobs` round-robin `run_count` times, so load changes affect all. `warm_up` adds an untimed round."""
    try:
        for round_index in range(warm_up + run_count):
            for job in jobs:
                job.run_once()
                if warm_up and round_index == 0:
                    job.seconds.clear()
    finally:
        for job in jobs:
            job.close()


def build_row(description: str, ours: TimedJob, peer: TimedJob | None = None, **fields: Any) -> dict[str, Any]:
    """A row of results.json, with extra `fields`. Its `ratio` is the median time of `peer` over that of `ours`."""
    entry: dict[str, Any] = {"work": description, "ours": ours.summarize()}
    if peer:
        entry |= {"peer": peer.summarize(), "ratio": round(peer.median / ours.median, 2)}
    return entry | {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in fields.items()}


def build_time_to_target_row(
    description: str, ours: TimedJob, peer: TimedJob, is_target_reached: Callable[[Any], bool]
) -> dict[str, Any]:
    """A row for the time that `ours` and `peer` take to reach a target. Each one's output lists its evaluations.

    If `is_target_reached` is false for the peer's last evaluation, the ratio is a lower bound.
    """
    outcomes = {"agrees": is_target_reached(ours.output[-1]), "peer_reached": is_target_reached(peer.output[-1])}
    return build_row(description, ours, peer, **outcomes, checks=ours.output, peer_checks=peer.output)
