"""The pair task of a source: from its labelled pairs, else from its captions, else from grammar-generated captions."""

import random

import pandas as pd

from t2f_core.baselines.pairs.config import PairDataConfig
from t2f_core.baselines.pairs.task import PairTask, build_caption_task, build_labelled_task
from t2f_core.data.grammar import generate_caption
from t2f_core.data.parquet import read_table
from t2f_core.data.sources import open_source
from t2f_core.data.split import assign_splits
from t2f_core.io.files import compute_digest, derive_seed
from t2f_core.text.normalise import normalise_text
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import Params

_KEY_COLUMNS = ["source", "image_id"]


def build_source_task(name: str, params: Params, config: PairDataConfig) -> PairTask | None:
    """The task of the source `name` in `params`, limited by `config`; None if a split would lack either label."""
    source = params.data.sources[name]
    captions = read_table(paths.SOURCE_CAPTIONS).query("source == @name")
    if captions["pair_id"].notna().any():
        captions = captions[captions.groupby("pair_id")["caption"].transform("size") == 2]
        # Keep the published split, if there is one, so that scores are comparable with published ones.
        with open_source(name, source) as opened:
            published = captions["image_id"].map(dict(opened.dataset.splits)).fillna("")
        task = build_labelled_task(_add_split_column(captions.assign(published=published), "pair_id", params))
    else:
        captions = _select_captions(
            captions.iloc[:0] if source.captions == "grammar" else captions, params.seed, config
        )
        if captions.empty and source.captions != "source":
            captions = _select_captions(_generate_captions(name, params.seed, config), params.seed, config)
        if captions.empty:
            return None
        task = build_caption_task(_add_split_column(captions, "image_id", params), config.scored_pairs)
    has_both_labels = all(len(set(task.splits[split][:, 2])) == 2 for split in ("validation", "test"))
    return task if has_both_labels and len(task.splits["train"]) > 1 else None


def _select_captions(captions: pd.DataFrame, seed: int, config: PairDataConfig) -> pd.DataFrame:
    """The `captions` of images that have at least two distinct ones, shuffled by `seed` and limited by `config`."""
    if captions.empty:
        return captions
    text_keys = captions["caption"].map(lambda text: compute_digest(seed, normalise_text(text)))
    captions = captions.assign(image_key=captions["image_id"].map(lambda x: _hash_image(x, seed)), text_key=text_keys)
    captions = captions.sort_values(["image_key", "text_key"]).drop_duplicates(["image_id", "text_key"])
    captions = captions.groupby("image_id").head(config.captions_per_image)
    captions = captions[captions.duplicated("image_id", keep=False)]
    return captions[captions["image_id"].isin(captions["image_id"].unique()[: config.images])]


def _generate_captions(name: str, seed: int, config: PairDataConfig) -> pd.DataFrame:
    labels = read_table(paths.LABELS).query("source == @name")
    labels = labels.sort_values("image_id", key=lambda ids: ids.map(lambda x: _hash_image(x, seed)))
    rows = []
    for row in labels.head(config.images).to_dict("records"):
        attributes = {key: bool(value) for key, value in row.items() if key not in _KEY_COLUMNS and pd.notna(value)}
        rng = random.Random(derive_seed(seed, row["image_id"]))
        caption_count = config.captions_per_image if attributes else 0
        rows += [(name, row["image_id"], generate_caption(attributes, rng).text) for _ in range(caption_count)]
    photos = read_table(paths.PHOTOS, [*_KEY_COLUMNS, "identity", "published", "digest"])
    return pd.DataFrame(rows, columns=[*_KEY_COLUMNS, "caption"], dtype="str").merge(photos, on=_KEY_COLUMNS)


def _hash_image(image_id: str, seed: int) -> str:
    return compute_digest(seed, "pairs", image_id)


def _add_split_column(captions: pd.DataFrame, group_column: str, params: Params) -> pd.DataFrame:
    groups = captions.drop_duplicates(group_column)
    groups = groups if "digest" in groups else groups.assign(digest=groups[group_column])
    splits = assign_splits(groups, params.split.test_share, params.split.validation_share, params.seed)
    return captions.assign(split=captions[group_column].map(dict(zip(groups[group_column], splits, strict=True))))
