"""Builds the caption table from the sources' captions, the grammar's captions and the free-form corpus."""

import random
from collections.abc import Sequence

import pandas as pd

from t2f_core.data.captions import encode_attribute_labels
from t2f_core.data.grammar import LabeledCaption, generate_caption, load_free_form_captions
from t2f_core.data.grammar.sunglasses import add_sunglasses_label
from t2f_core.data.split import assign_splits
from t2f_core.io.files import derive_seed

_KEYS = ["source", "image_id"]
_PERSON_KEYS = ["source", "identity"]
# `author` is `source`, or marks machine-written text: `grammar`, or `model` for the free-form descriptions.
_COLUMN_TYPES = dict.fromkeys([*_KEYS, "identity", "caption", "author", "says", "split"], "str") | {"photo": "int64"}


def generate_grammar_captions(
    photos: pd.DataFrame, label_table: pd.DataFrame, per_photo: int, english_share: float, seed: int
) -> pd.DataFrame:
    """Generate `per_photo` captions for each of `photos` whose row of `label_table` has a label.

    `english_share` of the training captions are English. A photo's captions depend only on `seed` and on that photo,
    so adding photos keeps the text cache valid.
    """
    rows = []
    attributes = list(label_table)
    for photo, values in zip(photos.to_dict("records"), label_table.itertuples(index=False), strict=False):
        labels = {name: bool(value) for name, value in zip(attributes, values, strict=True) if pd.notna(value)}
        rng = random.Random(derive_seed(seed, photo["image_id"]))
        for _ in range(per_photo if labels else 0):
            english = rng.random() < english_share and photo["split"] == "train"
            rows.append(photo | _build_text_columns(generate_caption(labels, rng, english), "grammar"))
    return pd.DataFrame(rows)


def join_source_captions(
    captions: pd.DataFrame, photos: pd.DataFrame, test_share: float, validation_share: float, seed: int
) -> pd.DataFrame:
    """Add the `split` and `photo` columns of `photos` to `captions`. A caption without a photo has `photo` -1.

    It takes the split of its identity's photos, or else one sampled by `test_share`, `validation_share` and `seed`.
    """
    captions = captions.merge(photos[[*_KEYS, "split", "photo"]], how="left", on=_KEYS)
    people = captions[_PERSON_KEYS].merge(photos.drop_duplicates(_PERSON_KEYS), how="left", on=_PERSON_KEYS)
    captions["split"] = captions["split"].fillna(people["split"])
    unassigned = captions[captions["split"].isna()].drop_duplicates(_KEYS)
    if len(unassigned):
        unassigned = unassigned.assign(digest=unassigned["source"] + "/" + unassigned["image_id"])
        unassigned["split"] = assign_splits(unassigned, test_share, validation_share, seed)
        captions["split"] = captions["split"].fillna(captions[_KEYS].merge(unassigned, how="left", on=_KEYS)["split"])
    return captions.assign(author="source", photo=captions["photo"].fillna(-1))


def build_free_form_table() -> pd.DataFrame:
    """Return the free-form corpus as training captions without photos."""
    table = pd.DataFrame([_build_text_columns(caption, "model") for caption in load_free_form_captions()])
    row_ids = table.index.astype(str)
    return table.assign(source="t2f free-form", image_id=row_ids, identity=row_ids, split="train", photo=-1)


def concatenate_caption_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables` into one with the caption table's columns and types."""
    return pd.concat(tables, ignore_index=True).reindex(columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)


def _build_text_columns(caption: LabeledCaption, author: str) -> dict[str, str]:
    labels = add_sunglasses_label(caption).labels
    return {"caption": caption.text, "author": author, "says": encode_attribute_labels(labels)}
