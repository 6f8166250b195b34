"""Cropping, resizing and training augmentation of photos. Only this module imports albumentations."""

from typing import Any

import numpy as np

from t2f_core.pixels import Pixels, resize_image

Box = tuple[int, int, int, int]  # left, top, right, bottom


def crop_and_resize(image: Pixels, box: Box, size: int) -> Pixels:
    """Crop `image` to `box`, and resize it to `size` px."""
    import albumentations as A

    return resize_image(A.Crop(*box)(image=image)["image"], size)


class Augmenter:
    """Random flips; with `jitter`, also the small shifts and lighting changes that preserve attributes."""

    def __init__(self, jitter: bool) -> None:
        import albumentations as A
        import cv2

        cv2.setNumThreads(0)
        steps: list[Any] = [A.HorizontalFlip()]
        if jitter:
            steps += [
                A.Affine(scale=(0.92, 1.08), translate_percent=(-0.04, 0.04), border_mode=cv2.BORDER_REFLECT),
                A.RandomBrightnessContrast(0.08, 0.1, p=0.3),
                A.GaussianBlur(sigma_limit=(0.3, 0.8), p=0.2),
            ]
        self.pipeline = A.Compose(steps)

    def __call__(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        self.pipeline.set_random_seed(int(rng.integers(2**31)))
        return np.stack([self.pipeline(image=image)["image"] for image in pixels])
