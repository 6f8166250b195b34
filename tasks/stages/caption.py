"""Generate captions from attribute labels, and join all captions to the split."""

import logging

import pandas as pd

from t2f_core.data import caption_table
from t2f_core.data.parquet import read_table, write_table
from t2f_core.data.split import SPLIT_NAMES
from t2f_core.errors import InputError
from t2f_core.text.normalise import is_chinese
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)


def run_stage(context: Context) -> None:
    data = context.params.data
    captions = _build_captions(context)
    main = captions[(captions["source"] == data.main) & (captions["photo"] >= 0)]
    for split in SPLIT_NAMES:
        if main.loc[main["split"] == split, "photo"].nunique() < 2:
            setting = data.sources[data.main].captions
            raise InputError(f"{data.main}: under 2 {split} photos have a caption (with captions: {setting})")
    if not captions.loc[captions["split"] == "train", "caption"].map(is_chinese).any():
        log.warning("No training caption is Chinese, so the model may not follow Chinese descriptions.")
    write_table(captions, paths.CAPTIONS)
    write_table(main[main["split"] != "test"], paths.CAPTION / "train.parquet")
    write_table(main[main["split"] == "test"], paths.CAPTION / "test.parquet")


def _build_captions(context: Context) -> pd.DataFrame:
    params = context.params
    settings = {name: source.captions for name, source in params.data.sources.items()}
    photos = context.split.drop(columns="digest").assign(photo=context.split.index)
    ingested = read_table(paths.SOURCE_CAPTIONS)
    ingested = ingested[ingested["source"].map(settings).isin(["source", "both"])]
    joined = caption_table.join_source_captions(
        ingested, photos, params.split.test_share, params.split.validation_share, params.seed
    )
    uses_grammar = photos["source"].map(settings) != "source"
    labels = context.label_table[uses_grammar]
    generated = caption_table.generate_grammar_captions(
        photos[uses_grammar], labels, params.caption.per_photo, params.caption.english_share, params.seed
    )
    free_form = [caption_table.build_free_form_table()] if len(generated) and params.caption.free_form else []
    return caption_table.concatenate_caption_tables([joined, generated, *free_form])
