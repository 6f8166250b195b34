"""The pair task that ACC and F1 measure: classifying whether two captions describe the same image."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

Rows = NDArray[np.int64]
_EVALUATION_PAIR_COUNT = 1000


class CaptionGroups:
    """The rows of a caption table, grouped by the image that they describe."""

    def __init__(self, captions: pd.DataFrame) -> None:
        images = captions.groupby(["source", "image_id"]).ngroup().to_numpy()
        self.order = images.argsort(kind="stable")
        self.sizes = np.bincount(images) if len(images) else np.zeros(0, np.int64)
        self.starts = self.sizes.cumsum() - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def sample_pairs(self, images: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """Two caption rows for each of `images`, sampled with `rng`; distinct unless the image has only one."""
        sizes = self.sizes[images]
        first = rng.integers(sizes)
        second = (first + 1 + rng.integers(np.maximum(sizes - 1, 1))) % sizes
        return self.order[self.starts[images] + first], self.order[self.starts[images] + second]


def select_evaluation_texts(captions: pd.DataFrame) -> list[list[str]]:
    """Two aligned lists of texts from `captions`: a seeded sample of positive pairs, at most one per image."""
    groups = CaptionGroups(captions)
    rng = np.random.default_rng(0)
    images = rng.permutation(np.flatnonzero(groups.sizes > 1))[:_EVALUATION_PAIR_COUNT]
    return [captions["caption"].iloc[rows].tolist() for rows in groups.sample_pairs(images, rng)]


def compute_pair_cosines(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The cosines of the positive pairs in `first` and `second` [P, E], and of P negatives, from rolling `second`."""
    first, second = (x / x.norm(dim=1, keepdim=True).clamp(min=1e-8) for x in (first, second))
    return (first * second).sum(dim=1), (first * second.roll(1, dims=0)).sum(dim=1)


def compute_pair_scores(positives: Tensor, negatives: Tensor, threshold: float) -> dict[str, float]:
    """Accuracy and F1 on the scores `positives` and `negatives`, predicting a match above `threshold`."""
    true_positives = int((positives > threshold).sum())
    false_positives = int((negatives > threshold).sum())
    return {
        "acc": (true_positives + len(negatives) - false_positives) / (len(positives) + len(negatives)),
        "f1": 2 * true_positives / (true_positives + false_positives + len(positives)),
    }


def find_best_threshold(positives: Tensor, negatives: Tensor) -> float:
    """The threshold that maximises accuracy on the scores `positives` and `negatives`."""
    return max(negatives.tolist(), key=lambda threshold: compute_pair_scores(positives, negatives, threshold)["acc"])
