"""The `import-generator` command."""

import math
import shutil
from pathlib import Path
from typing import Annotated

import typer

from t2f_core.errors import InputError


def import_generator(
    file: Path,
    out: Annotated[Path, typer.Option(help="The .safetensors file to write. It must not exist.")],
    mapping_rate: Annotated[
        float | None, typer.Option(help="The mapping network's learning-rate multiplier, if the file omits it.")
    ] = None,
    conv_clamp: Annotated[
        float | None, typer.Option(help="The limit of the convolutions' outputs, if the file omits it; 0 for none.")
    ] = None,
) -> None:
    """Convert a published StyleGAN checkpoint, without running any of its code."""
    if out.suffix.lower() != ".safetensors":
        raise InputError(f"{out}: --out must end in .safetensors")
    if out.exists():
        raise InputError(f"{out}: exists already")
    if mapping_rate is not None and not 0 < mapping_rate < math.inf:
        raise InputError(f"--mapping-rate: {mapping_rate:g} is not a finite number above 0")
    if conv_clamp is not None and not 0 <= conv_clamp < math.inf:
        raise InputError(f"--conv-clamp: {conv_clamp:g} is not a finite number of 0 or more")

    from t2f_core.stylegan.storage import load_generator, save_generator
    from t2f_tasks.workspace.paths import get_provenance_path

    generator = load_generator(file, mapping_rate=mapping_rate, conv_clamp=conv_clamp)
    save_generator(generator, out)
    if (provenance_path := get_provenance_path(file)).exists():
        shutil.copyfile(provenance_path, get_provenance_path(out))
    config = generator.config
    print(f"Wrote {out}: StyleGAN {config.version}, {config.resolution} px, {config.style_count} styles")
