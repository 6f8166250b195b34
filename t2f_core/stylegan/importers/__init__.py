"""Import of published StyleGAN checkpoints. Nothing in a file is executed; see docs/checkpoints.md."""

import logging
from pathlib import Path

from t2f_core.errors import InputError
from t2f_core.io.containers import read_container
from t2f_core.io.errors import FormatError
from t2f_core.stylegan.importers import ada, genforce, rosinality, tensorflow
from t2f_core.stylegan.importers.assemble import assemble_generator
from t2f_core.stylegan.importers.errors import ACCEPTED_FORMATS
from t2f_core.stylegan.importers.unrecorded import check_clamp_is_irrelevant, complete_settings
from t2f_core.stylegan.networks.generator import Generator

log = logging.getLogger(__name__)


def import_generator(path: Path, *, mapping_rate: float | None = None, conv_clamp: float | None = None) -> Generator:
    """The averaged generator in the file `path`: frozen, fp32, in eval mode and with its mean w.

    `mapping_rate` and `conv_clamp` (0 for none) apply if the file does not record them. Raises InputError.
    """
    try:
        return _convert_file(path, mapping_rate, conv_clamp)
    except FormatError as error:
        raise InputError(f"cannot import {path}: {error}. Accepted: {ACCEPTED_FORMATS}") from error
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from error


def _convert_file(path: Path, mapping_rate: float | None, conv_clamp: float | None) -> Generator:
    content = read_container(path)
    try:
        sources = (reader.detect_source(content) for reader in (ada, tensorflow, rosinality, genforce))
        source = next(filter(None, sources), None)
        if source is None:
            raise FormatError("it holds no StyleGAN generator in a known format")
        source = complete_settings(source, mapping_rate, conv_clamp)
        generator = assemble_generator(source)
    except InputError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        # Any field of a pickle can hold any type.
        raise FormatError("its contents are not laid out as their format requires") from error
    if "clamp" in source.unrecorded and conv_clamp is None:
        check_clamp_is_irrelevant(generator)
    if source.assumptions:
        log.warning("%s does not record these settings, so their defaults are used: %s", path, source.assumptions)
    return generator
