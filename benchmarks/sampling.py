"""StyleGAN2 sampling against NVlabs' code, on one pickle of random weights with the published networks' shapes."""

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import ada
from benchmarks.inputs import Inputs
from benchmarks.timing import WorkerJob, build_row, run_benchmark
from t2f_core import load_generator
from t2f_core.runtime.device import Runtime, tune_process

_CHANNEL_BASE = {256: 16384, 1024: 32768}


def benchmark_sampling(inputs: Inputs) -> Iterator[dict[str, Any]]:
    ada_checkout = inputs.get_path("ada")
    runtime = Runtime.from_options()
    precisions = ["fp32", "bf16"] if runtime.dtype == torch.bfloat16 else ["fp32"]
    for size in _CHANNEL_BASE:
        count = (2048 if runtime.device.type == "cpu" else 65536) // size
        file = inputs.temporary_directory / f"{size}.pkl"
        # On a GPU the peer has a half-precision path too, so each precision is compared with the peer's equivalent.
        peers = [
            WorkerJob(_prepare_peer, ada_checkout, file, size, count, name)
            for name in precisions[: 1 + (runtime.device.type == "cuda")]
        ]
        ours = [WorkerJob(_prepare_t2f, file, count, name) for name in precisions]
        run_benchmark(*peers, *ours, run_count=inputs.run_count or 5)
        reference = peers[0].output
        for name, job, peer in zip(precisions, ours, (peers[0], peers[-1]), strict=False):
            error = float(np.linalg.norm(job.output - reference) / np.linalg.norm(reference))
            fields = {"images": count, "relative_error": error, "agrees": error < (2e-3 if name == "fp32" else 0.03)}
            yield build_row(f"Sampling at {size} px, {name}", job, peer, **fields)


def _sample_latents(count: int, device: torch.device) -> torch.Tensor:
    return torch.randn(count, 512, generator=torch.Generator().manual_seed(0)).to(device)


def _build_workload(
    generate: Callable[[torch.Tensor], torch.Tensor], z: torch.Tensor, batch_size: int
) -> Callable[[], Any]:
    @torch.no_grad()
    def run_workload() -> Any:
        for latents in z.split(batch_size):
            images = generate(latents)
        return images[-1].cpu().numpy()

    return run_workload


def _prepare_peer(ada_checkout: Path, file: Path, size: int, count: int, precision: str) -> Callable[[], Any]:
    torch.manual_seed(0)
    generator = (
        ada.build_generator(ada_checkout, size, {"channel_base": _CHANNEL_BASE[size]}, 512, 8)
        .eval()
        .requires_grad_(False)
    )
    for name, weight in generator.synthesis.named_parameters():
        if name.endswith(("noise_strength", "bias")):  # these start at zero, where they would test nothing
            weight += 0.1 * torch.randn_like(weight)
    file.write_bytes(pickle.dumps({"G_ema": generator}))
    device = Runtime.from_options().device
    generator.to(device)
    options = {"noise_mode": "const", "force_fp32": precision == "fp32"}
    # On a CPU it is fastest at batch size 1, which its generate.py uses.
    batch_size = 1 if device.type == "cpu" else 8192 // size
    return _build_workload(lambda z: generator(z, None, **options), _sample_latents(count, device), batch_size)


def _prepare_t2f(file: Path, count: int, precision: str) -> Callable[[], Any]:
    tune_process()
    runtime = Runtime.from_options(precision=precision)
    generator = load_generator(file).to(runtime.device)
    return _build_workload(
        lambda z: generator(z, runtime.dtype), _sample_latents(count, runtime.device), generator.inference_batch_size
    )
