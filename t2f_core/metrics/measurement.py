"""Per-photo results of a model on held-out photos, from which the gate computes paired intervals."""

from dataclasses import dataclass

import torch
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.data.captions import build_attribute_labels
from t2f_core.metrics.evaluation import ReferenceSet
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.scorer import TextImageScorer
from t2f_core.metrics.scores import compute_text_ids, find_agreements, find_retrieval_hits, roll_rows


@dataclass(frozen=True)
class SampleFeatures:
    """The features of one generated face for each of N held-out photos."""

    photos: Tensor  # [N]: the photos' rows in the workspace
    inception: Tensor  # [N, F]
    dino: Tensor  # [N, D]


@dataclass(frozen=True)
class Measurement:
    text_metric: str  # adherence, or r_precision if the probe covers no attribute of the captions
    hits: Tensor  # [N]: the successes among each caption's trials
    baseline_hits: Tensor  # [N]: the same with another caption's face
    trials: Tensor  # [N]
    features: Tensor  # [N, F]: of the faces, for FID
    real_features: Tensor  # [N, F]

    @property
    def text_score(self) -> float:
        return (self.hits.sum() / self.trials.sum()).item()

    @property
    def baseline_score(self) -> float:
        return (self.baseline_hits.sum() / self.trials.sum()).item()

    @property
    def fid(self) -> float:
        return compute_frechet_distance(self.features, self.real_features)


def measure_samples(
    samples: SampleFeatures, reference: ReferenceSet, scorer: TextImageScorer, probe: Probe | None
) -> Measurement:
    """Score the `samples` for the photos in `reference`, by `probe` if the captions are labelled, else by `scorer`."""
    indices = {photo: index for index, photo in enumerate(samples.photos.tolist())}
    rows = [indices[photo] for photo in reference.captions["photo"]]
    variants = (samples.dino[rows], roll_rows(samples.dino[rows]))  # for the hits and the baseline hits
    targets = build_attribute_labels(reference.captions, probe.attributes if probe else ())
    if probe and targets.any():
        metric = "adherence"
        trials = targets.count_nonzero(dim=1)
        hits, baseline_hits = (find_agreements(probe(dino), targets).sum(dim=1) for dino in variants)
    else:
        metric = "r_precision"
        trials = torch.ones(len(rows))
        texts = reference.captions["caption"].tolist()
        embeddings = scorer.embed_texts(texts)
        text_ids = compute_text_ids(texts)
        hits, baseline_hits = (find_retrieval_hits(scorer.image(dino), embeddings, text_ids) for dino in variants)
    counts = (hits.double(), baseline_hits.double(), trials.double())
    return Measurement(metric, *counts, samples.inception[rows], reference.features["inception"])
