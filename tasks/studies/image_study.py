"""Training, scoring and reporting the rows of Tables 2 and 3 under one budget and one protocol."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import Field, PositiveFloat
from torch import nn

from t2f_core.baselines.images.batches import CaptionedPhotos
from t2f_core.config import BaseConfig
from t2f_core.errors import InputError
from t2f_core.io.files import write_atomically, write_text
from t2f_core.metrics.evaluation import EvaluationSplit, ReferenceSet
from t2f_core.pixels import Pixels
from t2f_core.report.sheet import build_comparison_sheet
from t2f_core.stylegan.storage import save_generator
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Trainer
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory
from t2f_tasks.common.evaluation import compute_protocol_digest, load_evaluator, load_held_out
from t2f_tasks.common.generator_training import train_generator
from t2f_tasks.common.provenance import compute_training_provenance, load_checkpoint_provenance, save_provenance
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.tracking.record import read_record
from t2f_tasks.tracking.runs import TrackedRun, record_run
from t2f_tasks.tracking.stage_runs import build_run_header, select_params
from t2f_tasks.tracking.table_rows import collect_rows, track_row
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

METRIC_NAMES = ("fid", "fsd", "fss", "r_precision", "adherence", "face_rate")
TRAINING_DATA = [paths.SPLIT, paths.CAPTIONS]
_SHEET_CAPTION_COUNT = 12

type RunContext = AbstractContextManager[TrackedRun]


class ImageStudyParams(BaseConfig):
    total_kimg: PositiveFloat
    side: EvaluationSplit
    photos: int = Field(ge=2)


@dataclass
class ImageStudy[P: ImageStudyParams]:
    """The state of one stage of Table 2 or 3."""

    context: Context
    params: P
    text_checkpoint: str | None = None  # initialises some rows; its training identities are excluded from all scores

    def __post_init__(self) -> None:
        self.table, _, step = self.context.stage.partition("/")
        self.directory = paths.STUDY_OUTPUTS / self.table
        self.generator_path = self.directory / "generator/generator.safetensors"
        self.row_directory = self.directory / "rows" / (self.context.variant or step)

    @cached_property
    def data(self) -> CaptionedPhotos:
        context = self.context
        return CaptionedPhotos(context.photos, context.training_captions_with_photos, context.runtime.device)

    @cached_property
    def reference(self) -> ReferenceSet:
        provenance = load_checkpoint_provenance(self.text_checkpoint, "text")
        return load_held_out(self.context, self.params.side, provenance).take_first(self.params.photos)

    @cached_property
    def captions(self) -> list[str]:
        """The captions that every row is scored on."""
        return self.reference.captions["caption"].tolist()

    @cached_property
    def protocol(self) -> str:
        sizes = f"{len(self.captions)}_{self.context.params.data.resolution}px_{self.params.total_kimg:g}kimg"
        return f"{self.params.side}{sizes}_{compute_protocol_digest(self.context, self.reference)}"

    def track_shared_network(self, name: str, settings: Mapping[str, Any], inputs: Sequence[Path]) -> RunContext:
        """Open the run of the network `name`, which several rows use, with its `settings` and `inputs`."""
        header = build_run_header(self.context, settings, inputs, {"system": name, "protocol": "training"})
        return record_run(header, self.directory / name / "log.json")

    def track_row(self, system: str, settings: Mapping[str, Any], inputs: Sequence[Path], **tags: str) -> RunContext:
        """Open the run of `system`. Its `settings`, `inputs` and `tags` extend those that all rows have."""
        settings = {**settings, self.table: self.params.model_dump(include=set(ImageStudyParams.model_fields))}
        inputs = [*TRAINING_DATA, *inputs, paths.JUDGES / f"{self.params.side}.safetensors"]
        tags |= {"system": system, "protocol": self.protocol}
        return track_row(self.context, self.table, self.row_directory / "scores.row.json", settings, inputs, **tags)

    def train_network(self, run: TrackedRun, trainer: Trainer, config: TrainingConfig) -> None:
        """Run `trainer` with `config`, logging to `run`. The checkpoint is reused if only the evaluation changes."""
        evaluation_keys = f"{self.table}.side", f"{self.table}.photos"
        settings = {key: value for key, value in run.header["params"].items() if key not in evaluation_keys}
        inputs = {path: digest for path, digest in run.header["inputs"].items() if Path(path).parent != paths.JUDGES}
        key_values = [settings, inputs, run.header["tags"]["code"], self.context.seed]
        directory = prepare_checkpoint_directory(self.context.stage, key_values, part=type(trainer).__name__)
        log_every = max(config.batch, round(config.total_kimg * 100))
        train_in_stage(self.context, run, trainer, config, log_every, checkpoint_directory=directory)

    def train_stylegan(self) -> None:
        """Train a StyleGAN from scratch as the `generator` stage does. Tables with equal budgets share a checkpoint."""
        params = self.context.params
        training = params.generator.training.model_copy(update={"total_kimg": self.params.total_kimg})
        overrides = {"checkpoint": None, "discriminator": None, "training": training}
        params = params.model_copy(update={"generator": params.generator.model_copy(update=overrides)})
        context = Context("generator", params)
        settings = select_params(context, ["generator"])
        with self.track_shared_network("generator", settings, [paths.SPLIT, paths.LABELS]) as run:
            trainer = train_generator(context, run, None, None)
            save_provenance(compute_training_provenance(context), self.generator_path)
            save_generator(trainer.average, self.generator_path)
            run.log_metrics({"core_minutes": trainer.core_seconds / 60})

    def read_stylegan_minutes(self) -> float:
        return read_record(self.directory / "generator/log.json")["records"][0]["core_minutes"]

    def score_images(self, run: TrackedRun, images: Pixels, *networks: nn.Module) -> None:
        """Log to `run` the scores of `images`, one per caption, and the size of `networks`. Save the sheet's row."""
        for score in load_evaluator(self.context).score_captions(lambda _: images, self.reference).values():
            name = score["metric"].removeprefix("photo_")
            if name in METRIC_NAMES and score["value"] is not None:
                run.log_metrics({name: score["value"], f"{name}_floor": score["floor"], f"{name}_real": score["real"]})
        weight_count = sum(weight.numel() for network in networks for weight in network.parameters())
        run.log_metrics({"weights": weight_count, "excluded_photos": self.reference.excluded_count})
        strip = Image.fromarray(np.concatenate(images[:_SHEET_CAPTION_COUNT], axis=1))
        with write_atomically(self.row_directory / "faces.png") as temporary:
            strip.save(temporary)
        run.log_image(strip, "faces.png")

    def write_reports(self, row_directories: Sequence[Path]) -> None:
        """Write the table, the comparison sheet and the sheet's captions from `row_directories`, in that order."""
        strips = {}
        for directory in row_directories:
            tags = read_record(directory / "scores.row.json")["tags"]
            if tags["protocol"] != self.protocol:
                mismatch = f"has protocol {tags['protocol']}, expected {self.protocol}"
                raise InputError(f"{directory}: {mismatch}; run `dvc repro -f studies/{self.table}/dvc.yaml`")
            if (directory / "faces.png").exists():
                strips[tags["system"]] = Image.open(directory / "faces.png")
        collect_rows(self.table, [directory / "scores.row.json" for directory in row_directories])
        with write_atomically(paths.REPORTS / f"figures/{self.table}.png") as temporary:
            build_comparison_sheet(strips).save(temporary)
        lines = [" ".join(caption.split()) + "\n" for caption in self.captions[:_SHEET_CAPTION_COUNT]]
        write_text(paths.REPORTS / f"figures/{self.table}.txt", "".join(lines))


def log_cost(run: TrackedRun, kimg: float, other_kimg: float, core_minutes: float | None = None) -> None:
    """Log to `run` the generator's training images `kimg`, the other networks' `other_kimg`, and `core_minutes`."""
    counts = {"training_images": round(1000 * kimg), "other_images": round(1000 * other_kimg)}
    run.log_metrics({**counts, "core_minutes": core_minutes})
