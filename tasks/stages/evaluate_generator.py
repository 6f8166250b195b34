"""Score the generator without any text: its distance to the photos, and each concept's frequency and quality."""

import numpy as np
import pandas as pd
import torch

from t2f_core.io.files import write_json
from t2f_core.io.weights import load_weights
from t2f_core.metrics.concepts import score_concepts
from t2f_core.metrics.generator import score_generator
from t2f_core.pretrained.transformers_models import load_dino
from t2f_core.stylegan.storage import load_generator
from t2f_tasks.common.evaluation import TRAINING_FEATURES_PATH, load_held_out
from t2f_tasks.common.photo_sampling import build_sampler, load_sampling_labels, to_label_tensor
from t2f_tasks.common.provenance import load_generator_provenance
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def run_stage(context: Context) -> None:
    params = context.params
    generator = load_generator(paths.GENERATOR).to(context.runtime.device)
    reference = load_held_out(context, "test", load_generator_provenance(paths.GENERATOR))
    judge = load_dino(params.models.judge, context.runtime)
    detail_judge = load_dino(params.models.judge, context.runtime, detail=True)
    context.reset_seed()
    scores, samples = score_generator(generator, judge, detail_judge, reference, params.data.resolution)

    training, _ = load_weights(TRAINING_FEATURES_PATH, "features")
    rows = training["rows"].numpy()
    labels = load_sampling_labels(context)
    sampler, _ = build_sampler(context, labels)
    draw_weights = pd.Series(sampler.probabilities.numpy(), index=context.training_rows).loc[rows]
    concepts = score_concepts(
        list(labels),
        to_label_tensor(labels.iloc[rows]),
        torch.tensor(draw_weights.to_numpy(np.float64)),
        training["dino"],
        samples,
        reference.features["dino"],
    )
    counts = {"samples": len(samples), "excluded_photos": reference.excluded_count}
    write_json(paths.GENERATOR_SCORES, {"format": 1, **counts, "scores": scores, "concepts": concepts})
