"""Decodes image files to sRGB arrays."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from t2f_core.data.readers.directories import is_broken_link, list_files
from t2f_core.errors import InputError

if TYPE_CHECKING:  # that module imports PyTorch, which listing and checking a data set does not need
    from t2f_core.pixels import Pixels

MAX_PIXELS = 120_000_000
SUFFIXES = set(".jpg .jpeg .jfif .png .webp .avif .heic .heif .hif .tif .tiff .bmp .gif .ppm .pgm".split())  # noqa: SIM905
UNSUPPORTED_SUFFIXES = set(".arw .cr2 .cr3 .dng .nef .orf .raf .rw2 .jp2 .jxl .psd .tga".split())  # noqa: SIM905
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")

register_heif_opener()


def list_images(directory: Path) -> list[Path]:
    """Return the sorted paths under `directory` that have an image suffix."""
    return [path for path in list_files(directory) if path.suffix.lower() in SUFFIXES]


def read_image(path: Path) -> Pixels:
    """Return the image at `path` as sRGB uint8 [H, W, 3], upright, with anything transparent on white."""
    with _open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(_convert_to_rgb(image))


def check_image(path: Path) -> None:
    """Raise InputError unless the image at `path` decodes. A JPEG is decoded at an eighth of its size."""
    with _open_image(path) as image:
        image.draft(None, (1, 1))
        image.load()


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    if is_broken_link(path):
        raise InputError(f"{path}: a broken link")
    try:
        # Pillow warns of malformed metadata, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image in a known format ({', '.join(_FORMATS)})") from error
    except Exception as error:  # Pillow's decoders raise many types on a damaged file.
        cause = getattr(error, "strerror", None) or f"broken image ({' '.join(str(error).split())})"
        raise InputError(f"{path}: {cause}") from error


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    icc_profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _convert_to_uint8(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if icc_profile:
        image = _convert_to_srgb(image, icc_profile)
    return image.convert("RGB")


def _convert_to_srgb(image: Image.Image, icc_profile: bytes) -> Image.Image:
    """Convert `image` to sRGB. As image viewers do, ignore an ICC profile that is corrupt or for another mode."""
    with suppress(ImageCms.PyCMSError, OSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if "sRGB" not in ImageCms.getProfileDescription(profile):
            source = image if image.mode in ("L", "CMYK") else image.convert("RGB")
            return ImageCms.profileToProfile(source, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image


def _convert_to_uint8(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit photo white."""
    values = np.asarray(image, dtype=np.float32)
    if not np.isfinite(values).all():
        raise ValueError("a pixel is not finite")
    # The 32-bit modes have no fixed white level, so infer it from the maximum.
    white_levels = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    white_level = next((white_level for white_level in white_levels if values.max() <= white_level), values.max())
    return Image.fromarray((values * (255 / white_level)).round().clip(0, 255).astype(np.uint8))
