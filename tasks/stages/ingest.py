"""Convert each data set from its publisher's format to Parquet."""

import logging
import shutil

from t2f_core.attributes.synthetic_faces import sample_synthetic_faces
from t2f_core.data.ingest import ingest_sources
from t2f_core.io.files import write_json
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import SYNTHETIC_SOURCE_PATH

_SCRATCH_DIRECTORY = paths.CACHE / "unpacked"

log = logging.getLogger(__name__)


def run_stage(context: Context) -> None:
    data = context.params.data
    device = context.runtime.device
    context.reset_seed()
    names = [name for name, source in data.ordered_sources.items() if source.path == SYNTHETIC_SOURCE_PATH]
    synthetic = {name: sample_synthetic_faces(data.drawn_faces, device) for name in names}
    shutil.rmtree(_SCRATCH_DIRECTORY, ignore_errors=True)  # a killed run leaves its unpacked archives
    counts = ingest_sources(data.ordered_sources, data.resolution, paths.INGEST, device, synthetic, _SCRATCH_DIRECTORY)
    write_json(paths.COUNTS, counts)
    for name, source in counts.items():
        log.info("%s: %s", name, ", ".join(f"{key.replace('_', ' ')} {n:,}" for key, n in source.items() if n))
