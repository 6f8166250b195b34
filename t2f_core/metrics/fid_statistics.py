"""The statistics of one side of `t2f fid`: from image files through a cache, or from pytorch-fid's .npz file."""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from t2f_core import pixels
from t2f_core.data.readers import images
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.metrics import fid
from t2f_core.metrics.fid import Gaussian, extract_file_features, fit_gaussian
from t2f_core.pretrained.extractor import FeatureExtractor

_KIND = "FID statistics"
_MAX_CACHE_ENTRIES = 16  # each entry takes at most 34 MB
_MAX_NPZ_BYTES = 2**26  # unpacked; 2,048 features in float64 take half of it


def compute_file_statistics(paths: list[Path], inception: FeatureExtractor, cache_directory: Path | None) -> Gaussian:
    """The statistics of the images at `paths`, cached in `cache_directory` by content, `inception` and code."""
    if cache_directory is None:
        return fit_gaussian(extract_file_features(paths, inception))
    code_paths = [Path(str(module.__file__)) for module in (fid, images, pixels)]
    key = compute_digest(inception.compute_cache_key(), [compute_file_digest(path) for path in code_paths + paths])
    entry_path = cache_directory / f"{key}.safetensors"
    try:
        statistics = Gaussian(**load_weights(entry_path, _KIND)[0])
    except InputError, OSError:  # the entry is missing or damaged
        statistics = fit_gaussian(extract_file_features(paths, inception))
        with suppress(InputError, OSError):  # the cache may be read-only or full
            save_weights(entry_path, _KIND, statistics._asdict())
    with suppress(OSError):
        entry_path.touch()
        entries = sorted(cache_directory.glob("*.safetensors"), key=lambda path: path.stat().st_mtime_ns)
        for least_recent_path in entries[:-_MAX_CACHE_ENTRIES]:
            least_recent_path.unlink()
    return statistics


def load_npz_statistics(path: Path) -> Gaussian:
    """The statistics in the arrays `mu` [F] and `sigma` [F, F] of the .npz file at `path`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_NPZ_BYTES:
                raise ValueError(f"it unpacks to over {_MAX_NPZ_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            mean, covariance = (torch.from_numpy(arrays[name].astype(np.float64)) for name in ("mu", "sigma"))
    except (KeyError, MemoryError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not pytorch-fid statistics ({error})") from error
    if mean.ndim != 1 or covariance.shape != (len(mean), len(mean)):
        raise InputError(f"{path}: mu is {list(mean.shape)} and sigma {list(covariance.shape)}, not [F] and [F, F]")
    if not (mean.isfinite().all() and covariance.isfinite().all()):
        raise InputError(f"{path}: mu or sigma is not finite")
    variances, axes = torch.linalg.eigh(covariance)
    return Gaussian(mean, (axes * variances.clamp(min=0).sqrt()).T)
