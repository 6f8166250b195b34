"""The latency of the most frequently used commands."""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.inputs import Inputs
from benchmarks.timing import CommandJob, build_row, run_benchmark


def benchmark_commands(inputs: Inputs) -> Iterator[dict[str, Any]]:
    generate = CommandJob("t2f", "generate", "一位微笑的卷发女士", "-n", 8, "--out", inputs.temporary_directory)
    import_torch = CommandJob(sys.executable, "-c", "import torch")
    usage = CommandJob("t2f", "--help")
    run_benchmark(generate, import_torch, usage, run_count=inputs.run_count or 7)
    yield build_row("t2f generate, 8 faces, against importing PyTorch", generate, import_torch)
    yield build_row("t2f --help", usage)

    workspace = inputs.get_path("workspace")
    status = CommandJob("dvc", "status", "--json", cwd=workspace)
    run_benchmark(status, run_count=1, warm_up=False)
    if status.output.strip() == "{}":  # else this would run the pipeline
        repro = CommandJob("dvc", "repro", cwd=workspace)
        flow = CommandJob("t2f", "run", cwd=workspace)
        run_benchmark(repro, flow, run_count=inputs.run_count or 3)
        yield build_row("dvc repro, with nothing stale", repro)
        yield build_row("t2f run, with nothing stale", flow)
    else:
        print("commands: `dvc repro` is left out, since --workspace is stale")
