"""FSD and FSS, with detection, against the loop that facenet-pytorch's guide shows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from benchmarks.inputs import Inputs
from benchmarks.timing import WorkerJob, build_row, run_benchmark
from t2f_core.metrics.extractors import build_aligned_face_detector
from t2f_core.metrics.scores import compute_face_similarity
from t2f_core.pixels import Pixels
from t2f_core.pretrained import hub
from t2f_core.pretrained.facenet import load_facenet
from t2f_core.runtime.device import Runtime, tune_process

_PAIR_COUNT = 100
_PHOTO_PX = 128


def benchmark_faces(inputs: Inputs) -> Iterator[dict[str, Any]]:
    weights = inputs.get_path("facenet")
    photos = inputs.load_photos(2 * _PAIR_COUNT, _PHOTO_PX)
    ours, peer = (WorkerJob(prepare, weights, photos) for prepare in (_prepare_t2f, _prepare_peer))
    run_benchmark(ours, peer, run_count=inputs.run_count or 3)
    difference = max(abs(ours.output[name] - peer.output[name]) for name in ("fsd", "fss"))
    yield build_row(
        "FSD and FSS, with detection", ours, peer, pairs=_PAIR_COUNT, difference=difference, agrees=difference < 0.01
    )


def _prepare_t2f(weights: Path, photos: Pixels) -> Callable[[], Any]:
    tune_process()
    runtime = Runtime.from_options()
    embed = load_facenet(str(weights), build_aligned_face_detector(_PHOTO_PX, runtime), runtime)
    return lambda: compute_face_similarity(*embed(photos).chunk(2))


def _prepare_peer(weights: Path, photos: Pixels) -> Callable[[], Any]:
    from facenet_pytorch import InceptionResnetV1

    runtime = Runtime.from_options()
    network = InceptionResnetV1().eval()
    hub.load_checked_state_dict(network, hub.read_state_dict(weights), str(weights), "FaceNet")
    network.to(runtime.device)
    # The stock MTCNN, with t2f's minimum face size, so that it too skips the search for small faces.
    detect = build_aligned_face_detector(_PHOTO_PX, runtime).network

    @torch.no_grad()
    def run_workload() -> Any:
        crops = (detect(Image.fromarray(photo)) for photo in photos)
        rows = [torch.zeros(512) if crop is None else network(crop[None].to(runtime.device))[0].cpu() for crop in crops]
        return compute_face_similarity(*torch.stack(rows).chunk(2))

    return run_workload
