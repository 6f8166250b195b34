"""The flow mapper against the paper's: the time to one adherence, with the same encoder, generator and captions."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.inputs import Inputs, MissingInputError
from benchmarks.timing import TimedResult, WorkerJob, build_time_to_target_row, run_benchmark
from t2f_core.attributes.linear import Probe
from t2f_core.data.captions import build_attribute_labels
from t2f_core.mapper.base import Mapper
from t2f_core.metrics.scores import compute_adherence
from t2f_core.model import TextToFace
from t2f_core.pretrained.transformers_models import load_dino
from t2f_core.stylegan.storage import load_generator
from t2f_core.text.encoder import TextEncoder
from t2f_tasks.common.evaluation import PROBE_PATH, build_image_sampler, load_reference
from t2f_tasks.common.latent_pairs import build_latent_pairs
from t2f_tasks.common.mapper_trainers import build_mapper_trainer
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params

_TARGET_ADHERENCE = 0.70
_TRAINING_CAPTION_COUNT = 6000
_VALIDATION_CAPTION_COUNT = 200
_PAIRING = {"samples": 800, "per_caption": 1}  # sufficient for _TARGET_ADHERENCE, as is _FLOW_KIMG
_FLOW_KIMG = 100
_PAPER_KIMG = 16  # train_mapper.paper.total_kimg in the small profile


def benchmark_mapper(inputs: Inputs) -> Iterator[dict[str, Any]]:
    workspace = inputs.get_path("workspace")
    if not (workspace / PROBE_PATH).exists():
        raise MissingInputError(f"needs {PROBE_PATH} in --workspace")
    flow, paper = (WorkerJob(_prepare_convergence, workspace, name) for name in ("flow", "paper"))
    run_benchmark(flow, paper, run_count=1, warm_up=False)
    yield build_time_to_target_row(
        f"Mapper training, to an adherence of {_TARGET_ADHERENCE}",
        flow,
        paper,
        lambda last: last["adherence"] >= _TARGET_ADHERENCE,
    )


def _prepare_convergence(workspace: Path, name: str) -> Callable[[], TimedResult]:
    """Pairing and the sentence vectors are timed, and scoring is not."""
    os.chdir(workspace)
    params = load_params()
    flow = params.train_mapper.flow.model_copy(update={"total_kimg": _FLOW_KIMG})
    paper = params.train_mapper.paper.model_copy(update={"total_kimg": _PAPER_KIMG})
    overrides = {
        "pair_latents": params.pair_latents.model_copy(update=_PAIRING),
        "train_mapper": params.train_mapper.model_copy(update={"flow": flow, "paper": paper}),
        "runtime": params.runtime.model_copy(update={"threads": None}),
    }
    context = Context(f"train_mapper@{name}", params.model_copy(update=overrides))
    captions = context.training_captions_with_photos.head(_TRAINING_CAPTION_COUNT)
    context.training_captions = context.training_captions_with_photos = captions
    encoder = TextEncoder.load(paths.TEXT_ENCODER)
    generator = load_generator(paths.GENERATOR)
    dino = load_dino(params.models.judge, context.runtime)
    probe = Probe.load(PROBE_PATH)
    validation = load_reference("validation").captions.head(_VALIDATION_CAPTION_COUNT)

    def measure_adherence(mapper: Mapper) -> float:
        sample_images = build_image_sampler(context, TextToFace(encoder, mapper, generator, context.runtime))
        logits = probe(dino(sample_images(validation["caption"].tolist())))
        mapper.train().requires_grad_(True)  # TextToFace froze it
        return round(compute_adherence(logits, build_attribute_labels(validation, probe.attributes)) or 0, 3)

    def run_workload() -> TimedResult:
        seconds = 0.0
        examples_seen = 0
        rng = np.random.default_rng(0)
        start = time.perf_counter()
        pairs = build_latent_pairs(context, generator) if name == "flow" else None
        trainer = build_mapper_trainer(context, name, encoder, generator, pairs)
        config = trainer.mapper.config
        evaluations = [{"seen": 0, "seconds": round(time.perf_counter() - start, 1)}]
        for fraction in (0.125, 0.25, 0.375, 0.5, 0.75, 1):
            while examples_seen < fraction * config.total_kimg * 1000:
                trainer.train_step(examples_seen, rng)
                examples_seen += config.batch
            seconds += time.perf_counter() - start
            with torch.random.fork_rng([]):
                adherence = measure_adherence(trainer.mapper)
            evaluations.append({"seen": examples_seen, "seconds": round(seconds, 1), "adherence": adherence})
            if adherence >= _TARGET_ADHERENCE:
                break
            start = time.perf_counter()
        return TimedResult(seconds, evaluations)

    return run_workload
