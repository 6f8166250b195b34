"""The text cache against stock cn-clip, on random weights with a text tower of ViT-B/16's size."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.inputs import Inputs
from benchmarks.timing import TimedResult, WorkerJob, build_row, run_benchmark
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.runtime.device import Runtime, tune_process
from t2f_core.text.cache import FeatureCache

_NEW_SHARE = 0.1


def benchmark_text(inputs: Inputs) -> Iterator[dict[str, Any]]:
    captions = inputs.load_captions(200 if Runtime.from_options().device.type == "cpu" else 8000)
    weights = inputs.temporary_directory / "clip.pt"
    cached_count = round(len(captions) * (1 - _NEW_SHARE))
    peer = WorkerJob(_prepare_peer, weights, captions)
    cold = WorkerJob(_prepare_t2f, weights, captions, 0)
    warm = WorkerJob(_prepare_t2f, weights, captions, cached_count)
    run_benchmark(peer, cold, warm, run_count=inputs.run_count or 3)
    features, _ = cold.output
    _, encoded = warm.output
    cosine = float(torch.cosine_similarity(torch.tensor(features), torch.tensor(peer.output)).min())
    yield build_row("Text cache, cold", cold, peer, captions=len(captions), least_cosine=cosine, agrees=cosine > 0.999)
    fields = {"captions": len(captions), "encoded": encoded, "agrees": encoded == len(captions) - cached_count}
    yield build_row(f"Text cache, with {_NEW_SHARE:.0%} of the captions new", warm, peer, **fields)


def _prepare_peer(weights: Path, captions: list[str]) -> Callable[[], Any]:
    from cn_clip.clip import tokenize
    from cn_clip.clip.utils import create_model

    torch.manual_seed(0)
    device = Runtime.from_options().device
    model = create_model("ViT-B-16@RoBERTa-wwm-ext-base-chinese").eval()
    torch.save({"state_dict": model.state_dict()}, weights)
    # As its loader does: fp16 on a GPU, and fp32 on a CPU.
    model = model.to(device) if device.type == "cuda" else model.float()
    batch_size = 32 if device.type == "cpu" else 256

    @torch.no_grad()
    def run_workload() -> Any:
        batches = (tokenize(captions[start : start + batch_size]) for start in range(0, len(captions), batch_size))
        return torch.cat([model.encode_text(ids.to(device)).float().cpu() for ids in batches]).numpy()

    return run_workload


def _prepare_t2f(weights: Path, captions: list[str], cached_count: int) -> Callable[[], TimedResult]:
    tune_process()
    config = BackboneConfig(model=str(weights), layers=(-1,))
    cache = FeatureCache(Path(tempfile.mkdtemp(dir=weights.parent)), config, Runtime.from_options(), max_gb=20)
    cache.fill(captions[:cached_count])
    new_keys = [(cache.compute_key(caption),) for caption in captions[cached_count:]]

    def run_workload() -> TimedResult:
        with cache.db:
            cache.db.executemany("DELETE FROM features WHERE key = ?", new_keys)
        cache.encoded_count = 0
        start = time.perf_counter()
        cache.fill(captions)
        seconds = time.perf_counter() - start
        encoded = cache.encoded_count
        return TimedResult(
            seconds, (np.stack([features.sentence.float() for features in cache.get_features(captions)]), encoded)
        )

    return run_workload
