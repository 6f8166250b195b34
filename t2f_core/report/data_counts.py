"""The report's table of photos and captions per source."""

from collections.abc import Mapping

import pandas as pd

_SPLITS = ("train", "validation", "test")
_CAPTION_AUTHORS = ("source", "grammar", "model")


def build_data_table(
    ingested: Mapping[str, Mapping[str, int]], splits: Mapping[str, Mapping[str, int]], captions: pd.DataFrame | None
) -> pd.DataFrame:
    """A column per source and a row per count, from the `ingested` counts, the sizes of `splits` and `captions`.

    `captions` is the caption table, which has generated captions as well as ingested ones. If it is None, the rows
    that count captions are left out. Rows of zeros are left out too.
    """
    findings = pd.DataFrame(ingested)
    parts = [findings.loc[["photos"]], pd.DataFrame(splits).reindex(_SPLITS), findings.loc[["people"]]]
    if captions is not None:
        by_author = pd.crosstab(captions["author"], captions["source"]).reindex(_CAPTION_AUTHORS, fill_value=0)
        captioned = captions[captions["photo"] >= 0].groupby("source")["photo"].nunique()
        uncaptioned = findings.loc["photos"].sub(captioned, fill_value=0).rename("photos_without_caption")
        parts += [by_author.sum().to_frame("captions").T, by_author, uncaptioned.to_frame().T]
    parts.append(findings.drop(["photos", "people", "captions", "photos_without_caption"], errors="ignore"))
    table = pd.concat(parts).fillna(0).astype(int)
    return table[table.any(axis=1)]
