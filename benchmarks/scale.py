"""Each stage's time and memory at the usual size and at ten times that: 200,000 photos and a million captions.

The photos are CelebA's, repeated under new names. The networks that see every photo or caption are narrow and random,
and the budgets are tiny, so that the time measures the work that scales with the data.
"""

import shutil
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import timm
from safetensors.torch import save_file

from benchmarks.inputs import Inputs
from benchmarks.timing import CommandJob, build_row, run_benchmark
from t2f_core.data.formats import annotations
from t2f_core.data.readers.text import read_lines
from t2f_core.io.files import write_json
from t2f_tasks.workspace.profiles import render_profile
from tests.support import tiny_clip
from tests.support.workspaces import TINY_PARAMS, set_params

_STAGES = (
    "ingest split caption encode_text encode_images train_text generator pair_latents train_mapper@flow "
    "train_mapper@paper judges evaluate@flow"
)
_PARAM_OVERRIDES = {
    "runtime.threads": None,
    "caption.per_photo": 5,
    "models.text_backbone": {"model": "models/clip.pt", "layers": [-1]},
    "models.image_encoder": "models/resnet",
    "models.labeller": "models/resnet",
    "train_text.encoder.width": 32,
    "train_text.encoder.layers": 1,
    "pair_latents.per_caption": 1,
    "judges.training_photos": 200,
}


def benchmark_scale(inputs: Inputs) -> Iterator[dict[str, Any]]:
    for count in (20_000, 200_000):
        directory = inputs.temporary_directory / "workspace"
        directory.mkdir()
        _repeat_celeba(inputs, directory / "data/faces", count)
        _write_models(directory / "models")
        (directory / "params.yaml").write_text(render_profile("small"), encoding="utf-8")
        set_params(directory, TINY_PARAMS | _PARAM_OVERRIDES)
        run_benchmark(CommandJob("t2f", "stage", "code", cwd=directory), run_count=1, warm_up=False)
        for stage in _STAGES.split():
            command = CommandJob("t2f", "stage", stage, cwd=directory)
            run_benchmark(command, run_count=1, warm_up=False)
            yield build_row(f"{stage}, {count:,} photos", command)
        shutil.rmtree(directory)


def _repeat_celeba(inputs: Inputs, target: Path, count: int) -> None:
    (target / "img_align_celeba").mkdir(parents=True)
    files = inputs.list_photo_files(2000)
    for name, header_line_count in (("list_attr_celeba.txt", 2), ("identity_CelebA.txt", 0)):
        lines = read_lines(annotations.find_annotation(inputs.get_path("celeba"), name) or Path(name))
        values = dict(line.split(maxsplit=1) for line in lines[header_line_count:])
        rows = (f"{index:06d}.jpg {values[file.name]}" for index, file in zip(range(count), cycle(files)))
        (target / name).write_text("\n".join([*lines[:header_line_count], *rows]), encoding="utf-8")
    for index, file in zip(range(count), cycle(files)):
        (target / f"img_align_celeba/{index:06d}.jpg").symlink_to(file)


def _write_models(directory: Path) -> None:
    tiny_clip.save_checkpoint(directory / "clip.pt")
    write_json(directory / "resnet/config.json", {"architecture": "test_resnet"})
    save_file(timm.create_model("test_resnet").state_dict(), directory / "resnet/model.safetensors")
