"""A stage's parameters and runtime, and lazy access to the outputs of earlier stages."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from torch import Tensor

from t2f_core.data.parquet import read_table
from t2f_core.data.photos import PhotoDataset
from t2f_core.io.files import compute_digest, derive_seed
from t2f_core.runtime.device import Runtime, is_device_available, tune_process
from t2f_core.runtime.distributed import SINGLE_PROCESS, DistributedContext
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import Params
from t2f_tasks.workspace.stage_table import get_stage_spec

log = logging.getLogger(__name__)


@dataclass
class Context:
    stage: str  # as DVC names it: `generator`, `train_mapper@flow`
    params: Params
    distributed: DistributedContext = SINGLE_PROCESS

    def __post_init__(self) -> None:
        tune_process(self.params.runtime.threads)
        self.variant = self.stage.partition("@")[2]
        self.seed = derive_seed(self.params.seed, self.stage)

    @cached_property
    def runtime(self) -> Runtime:
        """The device and precision, selected on first use, so that a stage without a network requires no device."""
        config = self.params.runtime
        if get_stage_spec(self.stage).pool == "cpu" and not is_device_available(config.device):
            log.info("This machine has no %s device, so %s uses the CPU.", config.device, self.stage)
            return Runtime.from_options("cpu", "auto", self.distributed)
        return Runtime.from_options(config.device, config.precision, self.distributed)

    def reset_seed(self) -> None:
        """Call before constructing a network, so that its initial weights depend only on the stage's seed."""
        torch.manual_seed(self.seed)

    @cached_property
    def photos(self) -> PhotoDataset:
        paths.CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(paths.CACHE / "photos.lock"):  # one process per host decodes the photos into the cache
            return PhotoDataset.open(paths.PHOTOS, paths.CACHE / "photos")

    @cached_property
    def split(self) -> pd.DataFrame:
        """A row per photo, in the photos' order."""
        return read_table(paths.SPLIT)

    @cached_property
    def training_rows(self) -> np.ndarray:
        """The indices of the photos in the `train` split, without exact duplicates."""
        return self.split[self.split["split"] == "train"].drop_duplicates("digest").index.to_numpy(copy=True)

    @cached_property
    def label_table(self) -> pd.DataFrame:
        """A row per photo and a column per attribute, with NA where a photo has no label."""
        keys = ["source", "image_id"]
        return self.split[keys].merge(read_table(paths.LABELS), how="left", on=keys).drop(columns=keys)

    def get_labels(self, rows: np.ndarray, attributes: Sequence[str]) -> Tensor:
        """The labels of the photos at `rows` for `attributes`: [rows, attributes] of 1, 0 or NaN."""
        table = self.label_table.reindex(columns=list(attributes)).iloc[rows]
        return torch.tensor(table.to_numpy("float32", na_value=np.nan))

    @cached_property
    def captions(self) -> pd.DataFrame:
        return read_table(paths.CAPTIONS)

    @cached_property
    def training_captions(self) -> pd.DataFrame:
        return self.captions[self.captions["split"] == "train"]

    @cached_property
    def training_captions_with_photos(self) -> pd.DataFrame:
        return self.training_captions[self.training_captions["photo"] >= 0]

    def select_caption_per_photo(self, split: str) -> pd.DataFrame:
        """One caption per captioned photo of the main source in `split`, in a seeded random order."""
        digest = partial(compute_digest, self.params.seed)
        rows = self.captions
        rows = rows[(rows["source"] == self.params.data.main) & (rows["split"] == split) & (rows["photo"] >= 0)]
        rows = rows.iloc[np.argsort([digest(text) for text in rows["caption"]], kind="stable")]
        return rows.drop_duplicates("photo").sort_values("image_id", key=lambda image_ids: image_ids.map(digest))
