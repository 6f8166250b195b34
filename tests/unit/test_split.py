"""The split by identity."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2f_core.data.split import assign_splits
from t2f_core.errors import InputError
from tests.support.datasets import build_identity_table, build_photo_table, group_sizes, property_settings, seeds

# Each photo's identity and pixel digest. The ranges are narrow enough for both to repeat.
photo_pairs = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 150)), min_size=10, max_size=60)


def split_tables(*tables, seed=0):
    return assign_splits(pd.concat(tables, ignore_index=True), 0.2, 0.1, seed)


@property_settings
@given(photo_pairs, photo_pairs, seeds)
def test_every_row_is_assigned_and_no_identity_or_digest_spans_two_splits(first, second, seed):
    items = pd.concat([build_photo_table(first), build_photo_table(second, "b")], ignore_index=True)
    items["split"] = split_tables(items, seed=seed)
    assert items["split"].isin(["train", "validation", "test"]).all()
    assert items.groupby(["source", "identity"])["split"].nunique().max() == 1
    assert items.groupby("digest")["split"].nunique().max() == 1


@property_settings
@given(group_sizes, seeds)
def test_the_test_size_is_the_reachable_sum_nearest_to_the_target(sizes, seed):
    totals = set()
    for size in sizes:
        totals |= {size} | {total + size for total in totals}
    target, test_count = round(sum(sizes) / 5), (split_tables(build_identity_table(sizes), seed=seed) == "test").sum()
    assert abs(test_count - target) == min(abs(total - target) for total in totals)


@pytest.mark.parametrize("sizes", [[1] * 1003, [1, 2, 3, 7, 20, 30] * 60], ids=["by image", "by person"])
def test_split_sizes_of_a_large_set_are_within_one_row_of_the_target(sizes):
    counts = split_tables(build_identity_table(sizes)).value_counts()
    assert counts["test"] == pytest.approx(0.2 * sum(sizes), abs=1)
    assert counts["validation"] == pytest.approx(0.1 * (sum(sizes) - counts["test"]), abs=1)


def test_one_small_group_does_not_prevent_an_exact_test_size():
    items = build_identity_table([10] * 400 + [2])
    assert {(split_tables(items, seed=seed) == "test").sum() for seed in range(12)} == {800}


@property_settings
@given(photo_pairs, seeds)
def test_the_order_of_rows_is_irrelevant(pairs, seed):
    items = build_photo_table(pairs)
    shuffled = items.sample(frac=1, random_state=seed)
    assert assign_splits(shuffled, 0.2, 0.1, seed).sort_index().tolist() == split_tables(items, seed=seed).tolist()


def test_different_seeds_give_different_splits():
    items = build_identity_table([2] * 50)
    assert split_tables(items, seed=0).tolist() != split_tables(items, seed=1).tolist()


@property_settings
@given(group_sizes, group_sizes, seeds)
def test_a_later_source_does_not_move_an_earlier_one(first, second, seed):
    earlier, later = build_identity_table(first), build_identity_table(second, "b")
    later.loc[0, "digest"] = earlier.loc[0, "digest"]
    assert split_tables(earlier, later, seed=seed)[: len(earlier)].tolist() == split_tables(earlier, seed=seed).tolist()


def test_a_published_split_is_kept_and_validation_is_sampled_from_training():
    result = split_tables(build_identity_table([1] * 50, published=["train"] * 30 + ["test"] * 20))
    assert set(result[30:]) == {"test"}
    assert result[:30].value_counts().to_dict() == {"train": 27, "validation": 3}


@pytest.mark.parametrize("pairs", [[(1, 1), (1, 2)], [(1, 1), (2, 1)]], ids=["person", "pixels"])
def test_an_overlapping_published_split_is_rejected(pairs):
    with pytest.raises(InputError, match=r"overlaps: 0000.jpg \(train\) and 0001.jpg \(test\)"):
        split_tables(build_photo_table(pairs, published=["train", "test"]))


@property_settings
@given(group_sizes, seeds, st.data())
def test_no_duplicate_pair_or_identity_spans_two_splits(sizes, seed, data):
    items = pd.concat([build_identity_table(sizes), build_identity_table(sizes[:3], "b")], ignore_index=True)
    rows = st.integers(0, len(items) - 1)
    pairs = np.array(data.draw(st.lists(st.tuples(rows, rows), min_size=1, max_size=20)))
    splits = assign_splits(items, 0.2, 0.1, seed, pairs)
    assert splits[pairs[:, 0]].tolist() == splits[pairs[:, 1]].tolist()
    assert splits.groupby(items["identity"]).nunique().max() == 1


def test_one_pair_moves_only_the_held_out_person_to_training():
    items = build_identity_table([2] * 100)
    before = assign_splits(items, 0.2, 0.1, 0)
    test_row = before.eq("test").idxmax()
    after = assign_splits(items, 0.2, 0.1, 0, np.array([[before.eq("train").idxmax(), test_row]]))
    assert after[after != before].to_dict() == {test_row: "train", test_row + 1: "train"}


def test_duplicating_every_photo_keeps_the_split_sizes():
    splits = assign_splits(build_identity_table([1] * 200), 0.2, 0.1, 0, np.arange(200).reshape(-1, 2))
    assert splits.value_counts().to_dict() == {"train": 144, "test": 40, "validation": 16}


@pytest.mark.parametrize("spelling", ["Anna {}", "ａｎｎａ{}", "anna{}."])
def test_identities_match_across_case_width_spacing_and_punctuation(spelling):
    identities = [form.format(number) for number in range(50) for form in ("anna{}", spelling)]
    splits = assign_splits(build_identity_table([1] * 100).assign(identity=identities), 0.2, 0.1, 0)
    assert splits[0::2].tolist() == splits[1::2].tolist()
