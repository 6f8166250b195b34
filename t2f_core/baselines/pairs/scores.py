"""Accuracy and F1 of pair scores, at a threshold calibrated on the validation split."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.task import PairRows
from t2f_core.text.pairs import compute_pair_scores

TRIVIAL_BASELINES = ("Always yes", "Frozen backbone cosine")
_RIDGE = 0.1


class Calibration(NamedTuple):
    """Platt scaling of scores to logits. On few pairs it has lower variance than the accuracy-optimal threshold."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: Tensor, pairs: PairRows) -> Calibration:
        scores = scores.double()
        labels = torch.from_numpy(pairs[:, 2]).double()
        mean, std = scores.mean(), scores.std().clamp(min=1e-9)
        x = torch.stack([(scores - mean) / std, torch.ones_like(scores)], dim=1)
        weights = x.new_zeros(2)
        for _ in range(15):  # Newton's method
            probabilities = (x @ weights).sigmoid()
            hessian = x.T * (probabilities * (1 - probabilities)) @ x + _RIDGE * torch.eye(2)
            weights -= torch.linalg.solve(hessian, x.T @ (probabilities - labels) + _RIDGE * weights)
        return cls(float(weights[0] / std), float(weights[1] - weights[0] * mean / std))

    def compute_metrics(self, scores: Tensor, pairs: PairRows) -> dict[str, float]:
        logits = self.slope * scores + self.intercept
        labels = torch.from_numpy(pairs[:, 2]).bool()
        return compute_pair_scores(logits[labels], logits[~labels], 0) | {"loss": compute_cross_entropy(logits, pairs)}


def compute_cross_entropy(logits: Tensor, pairs: PairRows) -> float:
    return F.binary_cross_entropy_with_logits(logits, torch.from_numpy(pairs[:, 2]).to(logits.dtype)).item()


def score_trivial_baselines(dataset: PairDataset) -> dict[str, dict[str, float]]:
    """The metrics of each of TRIVIAL_BASELINES on the test split of `dataset`."""

    def compute_cosines(split: str) -> tuple[Tensor, PairRows]:
        sentences = dataset.tensors["sentences"][dataset.tensors[split][:, :2]].float()
        return F.cosine_similarity(sentences[:, 0], sentences[:, 1]), dataset.get_pairs(split)

    calibrations = Calibration(0, 1), Calibration.fit(*compute_cosines("validation"))
    metrics = [calibration.compute_metrics(*compute_cosines("test")) for calibration in calibrations]
    return dict(zip(TRIVIAL_BASELINES, metrics, strict=True))
