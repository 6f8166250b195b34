"""The training, validation and test pairs of a caption table."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SPLITS = ("train", "validation", "test")
PairRows = NDArray[np.int64]  # [P, 3]: two text indices, then the label (1 for a paraphrase, else 0)


class PairTask(NamedTuple):
    texts: list[str]
    splits: Mapping[str, PairRows]
    images: NDArray[np.int64] | None  # each text's image; if set, "train" has only positives, and negatives are sampled


def build_labelled_task(captions: pd.DataFrame) -> PairTask:
    """`captions` has `caption`, `split` and two rows per `pair_id`, whose `image_id` is equal for a positive pair."""
    captions = captions.sort_values("pair_id", kind="stable")
    images = captions["image_id"].to_numpy()
    pair_splits = captions["split"].to_numpy()[::2]
    first = np.arange(0, len(captions), 2)
    pairs = np.stack([first, first + 1, images[first] == images[first + 1]], axis=1)
    return PairTask(captions["caption"].tolist(), {split: pairs[pair_splits == split] for split in SPLITS}, None)


def build_caption_task(captions: pd.DataFrame, scored_pairs: int) -> PairTask:
    """Pair all `captions` of each image, which must be contiguous. Evaluation splits have at most `scored_pairs`."""
    images = pd.factorize(captions["image_id"])[0]
    groups = np.split(np.arange(len(images)), np.flatnonzero(np.diff(images)) + 1)
    positives = np.array([(*pair, 1) for rows in groups for pair in combinations(rows, 2)], np.int64).reshape(-1, 3)
    splits = {split: positives[captions["split"].to_numpy()[positives[:, 0]] == split] for split in SPLITS}
    for split in ("validation", "test"):
        selected = splits[split][: scored_pairs // 2]
        if len(selected):
            # Shifting by the maximum pair count per image reaches another image, unless the split has very few.
            shift = int(np.bincount(images[selected[:, 0]]).max())
            pairs = interleave_negatives(selected, images, shift).reshape(-1, 2, 3)
            splits[split] = pairs[pairs[:, 1, 2] == 0].reshape(-1, 3)
    return PairTask(captions["caption"].tolist(), splits, images)


def interleave_negatives(positives: PairRows, images: NDArray[np.int64], shift: int = 1) -> PairRows:
    """After each of `positives`, pair its first text with the second text `shift` rows later, labelled by `images`.

    Each text is then in as many negatives as positives, so a single text carries no information about the label.
    """
    first = positives[:, 0]
    second = np.roll(positives[:, 1], -shift)
    negatives = np.stack([first, second, images[first] == images[second]], axis=1)
    return np.stack([positives, negatives], axis=1).reshape(-1, 3)
