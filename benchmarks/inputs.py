"""The benchmarks' input files. A benchmark whose input is missing is skipped, with the reason."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from t2f_core.data.cropping import CELEBA_BOX
from t2f_core.data.readers.images import list_images, read_image
from t2f_core.data.readers.text import read_lines
from t2f_core.pixels import Pixels, resize_image
from t2f_core.text.normalise import normalise_text

OPTIONS = {
    "celeba": "CelebA, as its publisher ships it",
    "captions": "Flickr8k-CN's caption file",
    "ada": "a checkout of NVlabs/stylegan2-ada-pytorch",
    "facenet": "FaceNet's weights",
    "workspace": "a workspace on labelled photos, in which evaluate@flow has run",
}


class MissingInputError(Exception):
    pass


@dataclass(frozen=True)
class Inputs:
    paths: dict[str, Path | None]
    temporary_directory: Path
    run_count: int | None  # overrides each benchmark's default

    def get_path(self, name: str) -> Path:
        path = self.paths[name]
        if path is None or not path.exists():
            raise MissingInputError(f"needs --{name}: {OPTIONS[name]}")
        return path.absolute()

    def list_photo_files(self, count: int) -> list[Path]:
        files = list_images(self.get_path("celeba"))
        if len(files) < count:
            raise MissingInputError(f"needs {count:,} photos in --celeba")
        return files[:count]

    def load_photos(self, count: int, size: int) -> Pixels:
        left, top, right, bottom = CELEBA_BOX
        return np.stack(
            [resize_image(read_image(file)[top:bottom, left:right], size) for file in self.list_photo_files(count)]
        )

    def load_captions(self, count: int) -> list[str]:
        """The first `count` distinct captions, normalised so that a peer gets the same tokens."""
        lines = read_lines(self.get_path("captions"))
        return list(dict.fromkeys(normalise_text(line.split(maxsplit=1)[-1]) for line in lines))[:count]
