"""Run the named benchmarks, and replace their entries in results.json."""

import argparse
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
import torch

from benchmarks.inputs import OPTIONS, Inputs, MissingInputError
from t2f_core.io.files import read_json, write_json
from t2f_core.runtime.device import Runtime

MODULES = {
    "fid": "fid",
    "fid_large": "fid",
    "sampling": "sampling",
    "training": "training",
    "wide_training": "training",
    "time_to_fid": "training",
    "text": "text",
    "faces": "faces",
    "mapper": "mapper",
    "commands": "commands",
    "interfaces": "interfaces",
    "scale": "scale",
}
_NON_DEFAULT = ("scale",)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Of {', '.join(MODULES)}. Default: all but scale.")
    for name, help_text in OPTIONS.items():
        parser.add_argument(f"--{name}", type=Path, help=help_text)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both t2f and the peer")
    parser.add_argument("--runs", type=int, help="the number of timed runs; overrides each benchmark's default")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.json"))
    options = parser.parse_args()
    if unknown := set(options.names) - MODULES.keys():
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    os.environ.update(OMP_NUM_THREADS=str(options.threads), TQDM_DISABLE="1", PATH=path)

    runtime = Runtime.from_options()
    failed = False
    for name in options.names or [name for name in MODULES if name not in _NON_DEFAULT]:
        benchmark = getattr(import_module(f"benchmarks.{MODULES[name]}"), f"benchmark_{name}")
        rows = []
        try:
            with tempfile.TemporaryDirectory() as directory:
                inputs = Inputs({key: getattr(options, key) for key in OPTIONS}, Path(directory), options.runs)
                for row in benchmark(inputs):
                    rows.append(row)
                    failed |= row.get("agrees") is False
                    print(_format_row(row), flush=True)
            entry = {"machine": _describe_machine(runtime, options.threads), "rows": rows}
        except MissingInputError as reason:
            print(f"{name}: skipped, since it {reason}")
            entry = {"skipped": str(reason)}
        results = read_json(options.out) if options.out.exists() else {}
        entries = results.setdefault("{device} {precision}".format_map(runtime.get_description()), {})
        if "rows" in entry or "rows" not in entries.get(name, {}):
            entries[name] = entry
        write_json(options.out, results)
    sys.exit("Some outputs do not agree with the peer's." if failed else 0)


def _format_row(row: dict[str, Any]) -> str:
    peer = f", against {row['peer']['median_s']} s: {row['ratio']}x" if "peer" in row else ""
    warning = "; THE OUTPUTS DIFFER" * (row.get("agrees") is False)
    return f"{row['work']}: {row['ours']['median_s']} s, {row['ours']['peak_mb']} MB{peer}{warning}"


def _describe_machine(runtime: Runtime, threads: int) -> dict[str, Any]:
    cpu_info_path = Path("/proc/cpuinfo")
    names = (
        [line for line in cpu_info_path.read_text().splitlines() if "model name" in line]
        if cpu_info_path.exists()
        else []
    )
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True, check=False)
    return {
        "cpu": names[0].partition(": ")[2] if names else platform.processor(),
        "cores": os.cpu_count(),
        "threads": threads,
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": torch.cuda.get_device_name() if runtime.device.type == "cuda" else None,
        "precision": runtime.get_description()["precision"],
        "torch": str(torch.__version__),
        "commit": commit.stdout.strip(),
    }


if __name__ == "__main__":
    main()
