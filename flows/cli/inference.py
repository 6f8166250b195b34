"""The commands that need no workspace: `generate`, `serve` and `fid`."""

import json
import logging
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from t2f_core.errors import InputError

if TYPE_CHECKING:
    from t2f_core.model import TextToFace
    from t2f_core.runtime.device import Runtime

log = logging.getLogger(__name__)

_DEVICES = ("auto", "cpu", "cuda", "mps")
_INCEPTION_FEATURES = 2048
_PRECISIONS = ("auto", "fp32", "bf16")
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or mps. auto takes CUDA, then MPS, then the CPU.")]


def generate_faces(
    out: Annotated[Path, typer.Option(help="Directory for the faces. Earlier ones are kept.")],
    texts: Annotated[list[str] | None, typer.Argument(metavar="TEXT...", help="Descriptions.")] = None,
    prompts: Annotated[Path | None, typer.Option(help="A file with one description per line.")] = None,
    n: Annotated[int, typer.Option("-n", help="Faces per description.")] = 1,
    seed: Annotated[int, typer.Option(help="Face k of each description uses this seed + k.")] = 0,
    guidance: Annotated[float | None, typer.Option(help="Higher follows the text more, with less variety.")] = None,
    model: Annotated[str | None, typer.Option(help="A model directory or MLflow URI. Default: the starter.")] = None,
    steps: Annotated[int | None, typer.Option(help="Draw strips of this many faces between two descriptions.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of --prompts, such as gbk or big5. Default: detected.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Draw faces for descriptions."""
    from t2f_core.data.readers.text import read_lines
    from t2f_core.request import validate_request

    if encoding and not prompts:
        raise InputError("--encoding: applies to --prompts, which was not given")
    texts = [*(texts or []), *(read_lines(prompts, encoding) if prompts else [])]
    if prompts and not texts:
        raise InputError(f"{prompts}: contains no description")
    validate_request(texts, n, seed, guidance, steps)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file, and --out needs a directory")

    loaded_model = _load_model(model, device)
    if guidance is not None and loaded_model.default_guidance is None:
        log.warning("--guidance has no effect: this model's mapper has no guidance.")

    from t2f_core.gallery import write_faces, write_strips

    if steps:
        grid_path = write_strips(loaded_model, texts, out, steps, n, seed, guidance)
    else:
        grid_path = write_faces(loaded_model, texts, out, n, seed, guidance)
    face_count = n * (steps or len(texts))
    print(f"Drew {face_count} face{'s' * (face_count > 1)}: {grid_path}")


def serve_page(
    model: Annotated[str | None, typer.Option(help="A model directory or MLflow URI. Default: the starter.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. The page has no login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    device: DeviceOption = "auto",
) -> None:
    """Serve a web page that draws faces."""
    from t2f_flows.serve import run_server

    run_server(lambda: _load_model(model, device), host, port)


def print_fid(
    dir_a: Path,
    dir_b: Path,
    weights: Annotated[str, typer.Option(help="A hub name, a file, or pytorch-fid.")] = "timm/inception_v3.tv_in1k",
    precision: Annotated[str, typer.Option(help="auto, fp32 or bf16.")] = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    cache: Annotated[bool, typer.Option(help="Reuse and store each directory's statistics.")] = True,
    device: DeviceOption = "auto",
) -> None:
    """The FID between two directories of images. Either may be a .npz file of pytorch-fid's statistics."""
    _check_choice("--precision", precision, _PRECISIONS)
    sources = [dir_a, dir_b]
    image_paths = {path: _list_fid_images(path) for path in sources if path.suffix.lower() != ".npz" or path.is_dir()}
    runtime = _choose_runtime(device, precision)

    from t2f_core.locations import get_user_cache_directory
    from t2f_core.metrics.fid import compute_gaussian_distance
    from t2f_core.metrics.fid_statistics import compute_file_statistics, load_npz_statistics
    from t2f_core.pretrained.inception import load_inception
    from t2f_core.runtime.device import tune_process

    tune_process()
    statistics = {path: load_npz_statistics(path) for path in sources if path not in image_paths}
    feature_count = _INCEPTION_FEATURES if image_paths else len(statistics[dir_a].mean)
    for path, gaussian in statistics.items():
        if len(gaussian.mean) != feature_count:
            raise InputError(f"{path}: has {len(gaussian.mean)} features, and the other side has {feature_count}")
    extractor = "stored statistics"
    if image_paths:
        inception = load_inception(weights, runtime)
        extractor = f"{inception.name} ({weights})"
        if inception.name != "inception_fid":
            if statistics:
                raise InputError(f"{min(statistics)}: pytorch-fid's statistics need its weights: --weights pytorch-fid")
            log.warning("Warning: published FIDs use other weights, so they are not comparable; see --weights.")
        cache_directory = get_user_cache_directory() / "fid" if cache else None
        for directory, paths in image_paths.items():
            statistics[directory] = compute_file_statistics(paths, inception, cache_directory)
    value = compute_gaussian_distance(statistics[dir_a], statistics[dir_b])
    counts = [len(image_paths[path]) if path in image_paths else None for path in sources]
    if small_counts := [count for count in counts if count and count < feature_count]:
        log.warning(
            "Warning: FID is biased upwards on small samples, and %d images are fewer than the network's %d features. "
            "Compare it only with values for the same numbers of images.",
            min(small_counts),
            feature_count,
        )
    if as_json:
        print(json.dumps({"fid": value, "n_a": counts[0], "n_b": counts[1], "extractor": extractor}))
    else:
        size_a, size_b = (count or "an unknown number of" for count in counts)
        print(f"FID {value:.2f} between {size_a} and {size_b} images, by {extractor}")


def _list_fid_images(directory: Path) -> list[Path]:
    from t2f_core.data.readers.images import list_images
    from t2f_core.gallery import is_grid

    all_paths = list_images(directory)
    paths = [path for path in all_paths if not is_grid(path)]
    if len(paths) < 2:
        raise InputError(f"{directory}: FID needs at least 2 images, and it has {len(paths)}")
    grid_count = len(all_paths) - len(paths)
    if grid_count:
        log.warning("%s: left out %d grid%s of generated faces.", directory, grid_count, "s" * (grid_count > 1))
    return paths


def _check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option}: {value} is none of {', '.join(choices)}")


def _choose_runtime(device: str, precision: str) -> Runtime:
    _check_choice("--device", device, _DEVICES)
    from t2f_core.runtime.device import Runtime

    try:
        return Runtime.from_options(device, precision)
    except InputError as error:  # its message names the key in params.yaml
        raise InputError(f"--device: this machine has no {device} device") from error


def _load_model(name: str | None, device: str) -> TextToFace:
    # Sampling runs many small operations. On a busy machine, spin-waiting between them is 100 times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    runtime = _choose_runtime(device, "fp32")  # so that a seed gives the same face on every machine
    from t2f_core.model import TextToFace

    if name and name.startswith(("models:/", "runs:/")):
        from t2f_tasks.registry.versions import download_model

        with tempfile.TemporaryDirectory() as directory:
            return TextToFace.load(download_model(name, Path(directory)), runtime)
    return TextToFace.load(name, runtime)
