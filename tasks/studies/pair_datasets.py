"""The input files of Table 1 and Figure 4: one file of pairs and features per data set."""

import logging
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from t2f_core.baselines.pairs.config import Distinct, PairDataConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.config import BaseConfig
from t2f_core.errors import InputError
from t2f_tasks.common.text_features import open_text_cache
from t2f_tasks.studies.pair_sources import build_source_task
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import SYNTHETIC_SOURCE_PATH

log = logging.getLogger(__name__)

_REQUIREMENT = "after the pairs.images limit, each split needs two images that have labels or two captions each"


class PairStudyParams(BaseConfig):
    datasets: Distinct[str] | None
    pairs: PairDataConfig


def get_dataset_path(study: str, dataset_name: str) -> Path:
    return paths.STUDY_OUTPUTS / study / "pairs" / f"{quote(dataset_name, safe='')}.safetensors"


def list_dataset_names(study: str) -> list[str]:
    directory = paths.STUDY_OUTPUTS / study / "pairs"
    names = sorted(unquote(path.stem) for path in directory.glob("[!.]*.safetensors"))
    if not names:
        raise InputError(f"{directory}: contains no pair files; create them with `t2f run {study}`")
    return names


def load_datasets(study: str) -> Iterator[PairDataset]:
    return (PairDataset.load(get_dataset_path(study, name)) for name in list_dataset_names(study))


def write_datasets(context: Context, study: str, params: PairStudyParams) -> None:
    """Write the file of `study` for each of `params.datasets`, by default each source of `context` that has pairs."""
    sources = context.params.data.ordered_sources
    location = f"{paths.STUDIES / study / 'params.yaml'}: {study}.datasets"
    tasks = {}
    for name in params.datasets or sources:
        if name not in sources:
            raise InputError(f"{location}: there is no source {name}; the sources are {', '.join(sources)}")
    for name in params.datasets or sources:
        if task := build_source_task(name, context.params, params.pairs):
            tasks[name] = task
        elif params.datasets:
            raise InputError(f"{location}: {name} has too few pairs; {_REQUIREMENT}")
        else:
            log.warning("%s: skipped for too few pairs; %s", name, _REQUIREMENT)
    if not tasks:
        raise InputError(f"{location}: no source has pairs; {_REQUIREMENT}")
    cache = open_text_cache(context)
    for name, task in tasks.items():
        is_synthetic = sources[name].path == SYNTHETIC_SOURCE_PATH
        dataset = PairDataset.build(task, cache, params.pairs, dataset=name, synthetic=is_synthetic)
        dataset.save(get_dataset_path(study, name))
        counts = dataset.pairs_per_epoch, len(task.splits["validation"]), len(task.splits["test"])
        log.info("%s: %d training, %d validation and %d test pairs", name, *counts)
