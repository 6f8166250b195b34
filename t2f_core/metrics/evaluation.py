"""Scoring of a model on held-out photos. Each metric is reported with its floor and its value on real photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.data.captions import build_attribute_labels
from t2f_core.data.parquet import read_table, write_table
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.metrics import scores
from t2f_core.metrics.extractors import LOW_RESOLUTION, FeatureExtractors
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.free_form import compute_expected_adherence
from t2f_core.metrics.intervals import compute_jackknife_interval, compute_mean_interval, compute_proportion_interval
from t2f_core.metrics.neighbours import compute_nearest_cosines, is_in_manifold
from t2f_core.metrics.scorer import TextImageScorer
from t2f_core.metrics.scores import Score, build_score, roll_rows
from t2f_core.model import TextToFace
from t2f_core.pixels import Pixels, resize_image
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.text.cache import FeatureCache
from t2f_core.text.trainer import encode_sentences

EvaluationSplit = Literal["validation", "test"]


@dataclass(frozen=True)
class ReferenceSet:
    """The held-out photos of one split, with a caption each."""

    captions: pd.DataFrame
    features: dict[str, Tensor]  # from `FeatureExtractors.extract_all_features`
    labels: Tensor  # [N, K] under the judge's attributes: 1, 0 or NaN
    training_features: dict[str, Tensor]  # features of equally many training photos, for Fréchet distances
    excluded_count: int = 0  # photos that `exclude` removed

    @property
    def photo_rows(self) -> Tensor:
        return torch.tensor(self.captions["photo"].to_numpy())

    def save(self, directory: Path, split: EvaluationSplit) -> None:
        """Write the features and the captions to `directory`, in two files that are named after `split`."""
        training = {f"training_{name}": values for name, values in self.training_features.items()}
        save_weights(directory / f"{split}.safetensors", "features", self.features | training | {"labels": self.labels})
        write_table(self.captions, directory / f"{split}.parquet")

    @classmethod
    def load(cls, directory: Path, split: EvaluationSplit) -> ReferenceSet:
        """Read what `save` wrote to `directory` for `split`."""
        features, _ = load_weights(directory / f"{split}.safetensors", "features")
        labels = features.pop("labels")
        training_keys = [key for key in features if key.startswith("training_")]
        training = {key.removeprefix("training_"): features.pop(key) for key in training_keys}
        return cls(read_table(directory / f"{split}.parquet"), features, labels, training)

    def take_first(self, count: int) -> ReferenceSet:
        """The first `count` photos."""
        return self._select_rows(np.arange(len(self.captions)) < count)

    def exclude(self, is_excluded: NDArray[np.bool_]) -> ReferenceSet:
        """The photos for which `is_excluded` [N] is false."""
        return replace(self._select_rows(~is_excluded), excluded_count=self.excluded_count + int(is_excluded.sum()))

    def _select_rows(self, is_selected: NDArray[np.bool_]) -> ReferenceSet:
        mask = torch.tensor(is_selected)
        features = {name: rows[mask[: len(rows)]] for name, rows in self.features.items()}  # `detail` has fewer rows
        training = {name: rows[: len(features[name])] for name, rows in self.training_features.items()}
        return ReferenceSet(self.captions[is_selected], features, self.labels[mask], training, self.excluded_count)


@dataclass(frozen=True)
class ImageSampler:
    """Generates one face per text at `resolution` px. Face k of a call has the seed `first_seed` + k."""

    model: TextToFace
    cache: FeatureCache
    resolution: int

    def __call__(self, texts: Sequence[str], first_seed: int = 0, points: Tensor | None = None) -> Pixels:
        sentences = encode_sentences(self.model.encoder, self.cache, texts)
        faces = []
        for part in iterate_batch_slices("sampling", len(texts), 4 * self.model.generator.inference_batch_size):
            seeds = range(first_seed + part.start, first_seed + part.stop)
            images = self.model.draw(sentences[part], seeds, points=None if points is None else points[part])
            faces += [resize_image(face, self.resolution) for face in images]
        return np.stack(faces)


def _format_name(metric: str, count: int, resolution: int, network: str) -> str:
    return f"{metric}{f'{count // 1000}k' if count % 1000 == 0 else count}_{resolution}px_{network}"


def _score_frechet(metric: str, features: Tensor, reference: ReferenceSet, feature_name: str) -> Score:
    real = reference.features[feature_name]
    value = compute_frechet_distance(features, real)
    real_value = compute_frechet_distance(reference.training_features[feature_name], real)
    interval = compute_jackknife_interval(compute_frechet_distance, value, features, real)
    return build_score(metric, value, None, real_value, interval=interval)


def score_distribution(features: Tensor, reference: ReferenceSet, resolution: int) -> dict[str, Score]:
    """FD-DINOv2, precision and recall against `reference`, from the `detail` `features` [N, F] at `resolution` px."""
    real = reference.features["detail"]
    training = reference.training_features["detail"]
    results = [_score_frechet("fd", features, reference, "detail")]
    for metric, covered, real_covered in (
        ("precision", is_in_manifold(features, real), is_in_manifold(training, real)),
        ("recall", is_in_manifold(real, features), is_in_manifold(real, training)),
    ):
        values = (covered.float().mean().item(), None, real_covered.float().mean().item())
        results.append(build_score(metric, *values, interval=compute_proportion_interval(covered)))
    return {_format_name(score["metric"], len(features), resolution, "dinov2"): score for score in results}


@dataclass(frozen=True)
class Evaluator:
    """The judges. The keys of its scores name the network, the resolution and the sample count where they matter."""

    extractors: FeatureExtractors
    scorer: TextImageScorer
    probe: Probe | None
    training_dino: Tensor

    def score_captions(self, sampler: Callable[[Sequence[str]], Pixels], reference: ReferenceSet) -> dict[str, Score]:
        """Score one face from `sampler` for each caption of `reference`."""
        faces = sampler(reference.captions["caption"].tolist())
        return self.score_features(self.extractors.extract_all_features(faces), faces.shape[1], reference)

    def score_features(self, fake: dict[str, Tensor], resolution: int, reference: ReferenceSet) -> dict[str, Score]:
        """Score the features `fake` of one face of `resolution` px for each caption of `reference`."""
        real = reference.features
        results = {}
        for metric, key, size in (("fid", "inception", resolution), ("fid_low", "inception_low", LOW_RESOLUTION)):
            if key in fake:
                name = _format_name("fid", len(reference.captions), size, self.extractors.inception.name)
                results[name] = _score_frechet(metric, fake[key], reference, key)
        results |= score_distribution(fake["detail"][: len(real["detail"])], reference, resolution)
        results |= self._score_face_similarity(fake["face"], reference)
        results |= self._score_text_agreement(fake["dino"], reference)
        face_rate, real_face_rate = (features["detected"].float().mean().item() for features in (fake, real))
        results["face_rate_mtcnn"] = build_score("face_rate", face_rate, None, real_face_rate)
        cosines = compute_nearest_cosines(fake["dino"], self.training_dino)
        real_cosine = compute_nearest_cosines(real["dino"], self.training_dino).mean().item()
        score = build_score("nearest", cosines.mean().item(), real=real_cosine, interval=compute_mean_interval(cosines))
        return results | {"nearest_training_cosine_dinov2": score}

    def _score_face_similarity(self, fake: Tensor, reference: ReferenceSet) -> dict[str, Score]:
        real = reference.features["face"]
        # The real value pairs each photo with the previous photo of the same person.
        previous = pd.Series(np.arange(len(real))).groupby(reference.captions["identity"].to_numpy()).shift().dropna()
        values = scores.compute_face_similarity(fake, real)
        floors = scores.compute_face_similarity(roll_rows(fake), real)
        reals = scores.compute_face_similarity(real[previous.index.tolist()], real[previous.astype(int).tolist()])
        network = self.extractors.embedder.name
        return {f"{name}_{network}": build_score(name, values[name], floors[name], reals[name]) for name in values}

    def _score_text_agreement(self, fake: Tensor, reference: ReferenceSet) -> dict[str, Score]:
        variants = (fake, roll_rows(fake), reference.features["dino"])  # for the value, the floor and the real value
        texts = reference.captions["caption"].tolist()
        embeddings = self.scorer.embed_texts(texts)
        text_ids = scores.compute_text_ids(texts)
        precisions = (scores.compute_r_precision(self.scorer.image(dino), embeddings, text_ids) for dino in variants)
        name = f"r_precision_top1of{scores.count_distractors(text_ids) + 1}"
        results = {name: build_score("r_precision", *precisions), "adherence_captions": build_score("adherence")}
        if self.probe:
            targets = build_attribute_labels(reference.captions, self.probe.attributes)
            adherences = (scores.compute_adherence(self.probe(dino), targets) for dino in variants)
            results["adherence_captions"] = build_score("adherence", *adherences)
            photo_targets = reference.labels == 1
            if not targets.any() and photo_targets.any():  # unlabelled captions: use their photos' positive labels
                adherences = (scores.compute_adherence(self.probe(dino), photo_targets) for dino in variants)
                results["adherence_photo_labels"] = build_score("photo_adherence", *adherences)
        return results

    def score_variety(self, sampler: ImageSampler, reference: ReferenceSet, count: int) -> dict[str, Score]:
        """Score `count` faces from `sampler` for each of `count` captions of `reference`. Real faces score 1."""
        texts = reference.captions["caption"].head(count).repeat(count).tolist()
        groups = self.extractors.dino(sampler(texts)).unflatten(0, (-1, count))
        variety = scores.compute_variety(groups, reference.features["dino"])
        return {"variety_dinov2": build_score("variety", variety, 0.0, 1.0)}

    def score_prompts(
        self, sampler: ImageSampler, reference: ReferenceSet, prompts: pd.DataFrame, faces_per_prompt: int
    ) -> dict[str, Score]:
        """Score `faces_per_prompt` faces from `sampler` for each of the free-form `prompts`, overall and by kind.

        The floor is the expected score of the photos in `reference`, whatever the text. The real value is the probe's
        recall of the requested attributes on those photos.
        """
        if self.probe is None:
            return {"adherence_free_form": build_score("free_form")}
        prompts = prompts.loc[prompts.index.repeat(faces_per_prompt)]
        logits = self.probe(self.extractors.dino(sampler(prompts["caption"].tolist())))
        targets = build_attribute_labels(prompts, self.probe.attributes)
        predictions = (self.probe(reference.features["dino"]) > 0).float()
        labels = reference.labels
        base_rates = (predictions.mean(dim=0), 1 - predictions.mean(dim=0))
        recalls = [((predictions == label) & (labels == label)).sum(0) / (labels == label).sum(0) for label in (1, 0)]
        masks = {"free_form": torch.ones(len(prompts), dtype=torch.bool)}
        masks |= {f"free_form_{kind}": torch.tensor((prompts["kind"] == kind).to_numpy()) for kind in prompts["kind"]}
        results = {}
        for metric, mask in masks.items():
            value = scores.compute_adherence(logits[mask], targets[mask])
            floor, real = (compute_expected_adherence(targets[mask], *rates) for rates in (base_rates, recalls))
            results[f"adherence_{metric}"] = build_score(metric, value, floor, real)
        return results
