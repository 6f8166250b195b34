"""The seeded split into training, validation and test, with each person in exactly one of them."""

import logging
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest

SPLIT_NAMES = ("train", "validation", "test")
# If merging near-duplicates removes more than this fraction of a held-out split, the split is resampled.
MAX_MOVED_SHARE = 0.1

RowPairs = NDArray[np.int64]  # [K, 2], row indexes

log = logging.getLogger(__name__)


def assign_splits(
    items: pd.DataFrame, test_share: float, validation_share: float, seed: int, near_duplicates: RowPairs | None = None
) -> pd.Series:
    """Assign each row of `items` to `train`, `validation` or `test`, sampled with `seed`.

    `items` has the string columns `source`, `image_id`, `identity`, `digest` and `published` (the publisher's split, or
    "" to sample one). Rows that share an identity within a source, or pixels in any source, get the same split. Sources
    are processed in order, so adding one never moves an earlier one's rows, unless it links two of their identities or
    publishes a split for one of their photos. `test_share` is a fraction of each source, and `validation_share` of its
    non-test rows.
    The row pairs in `near_duplicates`, and identities that differ only in source or spelling, also get the same split.
    They are merged after sampling, so that a few of them move only their own groups.
    """
    groups = _build_groups(items)
    sampled = _sample_splits(items.assign(group=groups), test_share, validation_share, seed)
    links = _link_identities(items)
    if near_duplicates is not None:
        links = np.concatenate([links, near_duplicates])
    merged_groups = _merge_groups(groups, links)
    unified = _unify_splits(items, merged_groups, sampled)
    moved_shares = (unified != sampled).groupby([items["source"], sampled]).mean()
    is_depleted = (moved_shares > MAX_MOVED_SHARE) & (moved_shares.index.get_level_values(1) != "train")
    depleted_sources = set(moved_shares.index[is_depleted].get_level_values(0))
    if not depleted_sources:
        return unified
    # Earlier sources and published rows keep their splits.
    is_fixed = ~items["source"].isin(depleted_sources).cummax()
    published = unified.where(is_fixed | (items["published"] != ""), "")
    return _sample_splits(items.assign(group=merged_groups, published=published), test_share, validation_share, seed)


def summarize_splits(photos: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Log and return each source's row count in each split of `photos`, and warn of unexpected assignments."""
    sizes = {}
    for source, rows in photos.groupby("source", sort=False):
        counts = {split: int((rows["split"] == split).sum()) for split in SPLIT_NAMES}
        sizes[str(source)] = counts
        log.info("%s: %s", source, ", ".join(f"{split} {count:,}" for split, count in counts.items()))
        if counts["test"] > counts["train"]:
            message = "%s: test (%d photos) is larger than train (%d); check that its split lists are not swapped"
            log.warning(message, source, counts["test"], counts["train"])
    is_moved = photos["published"].isin(["validation", "test"]) & (photos["published"] != photos["split"])
    if is_moved.any():
        message = "%d photos left their published split to join a near-duplicate or the same person, such as %s"
        log.warning(message, is_moved.sum(), photos.loc[is_moved, "image_id"].iloc[0])
    return sizes


def _link_identities(items: pd.DataFrame) -> RowPairs:
    """Pair each row whose identity is known with the first row of that name, in any source."""
    rows = np.flatnonzero(items["identity"] != items["image_id"])
    names = items["identity"].iloc[rows].map(_normalize_identity).to_numpy()
    first_rows = pd.Series(rows).groupby(names).transform("first").to_numpy(np.int64)
    return np.stack([first_rows, rows], axis=1)


def _normalize_identity(identity: str) -> str:
    """Remove differences in letter case, character width, spacing and final punctuation from `identity`."""
    return "".join(unicodedata.normalize("NFKC", identity).casefold().split()).rstrip(".,;。")


def _merge_groups(groups: np.ndarray, links: RowPairs) -> np.ndarray:
    group_count = groups.max(initial=0) + 1
    graph = coo_array((np.ones(len(links)), tuple(groups[links].T)), shape=(group_count, group_count))
    return np.asarray(connected_components(graph, directed=False)[1][groups])


def _unify_splits(items: pd.DataFrame, groups: np.ndarray, splits: pd.Series) -> pd.Series:
    """Give each group one split: that of its earliest source, preferring `train` to a held-out split."""
    source_ranks = pd.factorize(items["source"])[0]
    ranks = source_ranks * len(SPLIT_NAMES) + splits.map(SPLIT_NAMES.index)
    best_ranks = ranks.groupby(groups).transform("min")
    return (best_ranks % len(SPLIT_NAMES)).map(SPLIT_NAMES.__getitem__)


def _sample_splits(items: pd.DataFrame, test_share: float, validation_share: float, seed: int) -> pd.Series:
    splits = _get_published_splits(items)
    for _, rows in items.groupby("source", sort=False):
        sizes = Counter(rows["group"])
        names = rows.groupby("group")["image_id"].min()
        order = sorted(sizes, key=lambda group: compute_digest(seed, names[group]))
        test_count = 0 if (rows["published"] == "test").any() else round(len(rows) * test_share)
        _fill_split("test", test_count, order, sizes, splits)
        training_count = sum(size for group, size in sizes.items() if splits.get(group) != "test")
        validation_count = 0 if (rows["published"] == "validation").any() else round(training_count * validation_share)
        # Validation rows are also sampled from a published training split.
        for group in rows.loc[rows["published"] == "train", "group"].unique():
            del splits[group]
        _fill_split("validation", validation_count, order, sizes, splits)
        splits |= {group: "train" for group in order if group not in splits}
    return items["group"].map(splits)


def _build_groups(items: pd.DataFrame) -> np.ndarray:
    identity_nodes = items.groupby(["source", "identity"]).ngroup().to_numpy()
    digest_nodes = pd.factorize(items["digest"])[0] + len(items)
    links = coo_array((np.ones(len(items)), (identity_nodes, digest_nodes)), shape=(2 * len(items),) * 2)
    return np.asarray(connected_components(links, directed=False)[1][identity_nodes])


def _get_published_splits(items: pd.DataFrame) -> dict[int, str]:
    published = items[items["published"] != ""]
    conflicts = published[published.groupby("group")["published"].transform("nunique") > 1]
    if len(conflicts):
        pair = conflicts[conflicts["group"] == conflicts["group"].iloc[0]].drop_duplicates("published").head(2)
        examples = " and ".join(f"{row.image_id} ({row.published})" for row in pair.itertuples())
        raise InputError(f"{pair['source'].iloc[0]}: the publisher's split overlaps: {examples} show one person")
    return dict(zip(published["group"], published["published"], strict=True))


def _fill_split(
    split: str, target_count: int, order: list[int], sizes: Counter[int], splits: dict[int, str], is_greedy: bool = True
) -> None:
    """Assign to `split` the earliest unassigned groups whose sizes sum nearest to `target_count` (subset sum)."""
    remaining = target_count - sum(size for group, size in sizes.items() if splits.get(group) == split)
    unassigned = [group for group in order if group not in splits]
    largest = max((sizes[group] for group in unassigned), default=0)
    start = 0
    while is_greedy and start < len(unassigned) and remaining > 20 * largest:
        splits[unassigned[start]] = split
        remaining -= sizes[unassigned[start]]
        start += 1
    if remaining <= 0:
        return
    reachable = [1]  # bit s of entry i: some subset of the first i remaining groups has s rows
    for group in unassigned[start:]:
        if reachable[-1] >> remaining & 1:
            break
        reachable.append((reachable[-1] | reachable[-1] << sizes[group]) & ((2 << remaining + largest) - 1))
    totals = (total for total in range(1, remaining + largest + 1) if reachable[-1] >> total & 1)
    total = min(totals, key=lambda total: abs(total - remaining), default=0)
    if total != remaining and start:  # the greedy prefix made the exact sum unreachable
        for group in unassigned[:start]:
            del splits[group]
        _fill_split(split, target_count, order, sizes, splits, is_greedy=False)
        return
    for index in reversed(range(len(reachable) - 1)):
        if not reachable[index] >> total & 1:
            splits[unassigned[start + index]] = split
            total -= sizes[unassigned[start + index]]
