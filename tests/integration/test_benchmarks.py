"""The benchmark's harness and its results file. Nothing here asserts a time."""

import json
import os
import sys
from functools import partial

import pytest

from benchmarks.timing import CommandJob, TimedResult, WorkerJob, build_row, build_time_to_target_row, run_benchmark
from t2f_core.runtime.device import Runtime
from tests.support.paths import ROOT
from tests.support.workspaces import run_command


def test_jobs_are_interleaved_and_the_warm_up_is_not_counted(tmp_path):
    log = tmp_path / "turns"
    ours, peer = (CommandJob(sys.executable, "-c", f"open({str(log)!r}, 'a').write({n!r}); print({n!r})") for n in "ab")
    run_benchmark(ours, peer, run_count=2)
    assert log.read_text() == "ababab"
    assert (ours.output, len(ours.seconds), len(peer.seconds)) == ("a\n", 2, 2)


def test_a_failed_command_is_never_timed_as_a_success():
    with pytest.raises(RuntimeError, match="broken"):
        run_benchmark(CommandJob(sys.executable, "-c", "raise SystemExit('broken')"), run_count=1)


def test_a_worker_job_runs_in_a_subprocess_and_may_report_its_time():
    plain = WorkerJob(partial, os.getpid)
    ours = WorkerJob(partial, TimedResult, 2, "x")
    peer = WorkerJob(partial, TimedResult, 7, "y")
    run_benchmark(plain, ours, peer, run_count=1)
    assert plain.output == plain.pid != os.getpid()
    entry = build_row("work", ours, peer, error=0.123456)
    assert (entry["ratio"], entry["ours"]["median_s"], entry["error"], peer.output) == (3.5, 2, 0.1235, "y")


def test_a_peer_that_misses_the_target_is_marked():
    ours = WorkerJob(partial, TimedResult, 2, [5, 1])
    peer = WorkerJob(partial, TimedResult, 10, [1, 4])
    run_benchmark(ours, peer, run_count=1, warm_up=False)
    entry = build_time_to_target_row("work", ours, peer, lambda last: last < 3)
    assert (entry["ratio"], entry["agrees"], entry["peer_reached"]) == (5, True, False)


def test_a_missing_peer_is_skipped_with_its_reason_and_erases_no_result(tmp_path):
    earlier_entry = {"rows": [{"work": "earlier"}]}
    runtime_key = "{device} {precision}".format_map(Runtime.from_options().get_description())
    results_path = tmp_path / "results.json"
    results_path.write_text(json.dumps({runtime_key: {"faces": earlier_entry}}))
    stdout = run_command(
        sys.executable, "-m", "benchmarks", "sampling", "faces", "--out", results_path, cwd=ROOT
    ).stdout
    assert "needs --ada" in stdout
    entries = json.loads(results_path.read_text())[runtime_key]
    assert entries["faces"] == earlier_entry
    assert "stylegan2-ada-pytorch" in entries["sampling"]["skipped"]
