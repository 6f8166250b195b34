"""The registry of image baselines. Table 2's parameters, stages and rows derive from it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from t2f_core.baselines.images import dfgan, stacked
from t2f_core.baselines.images.adversarial import ConditionalGan


class ImageBaseline(NamedTuple):
    name: str
    build_trainer: Callable[..., ConditionalGan]  # called with (damsm, captioner, data, config, runtime)
    defaults: Mapping[str, tuple[object, object]]  # per config key: the CPU profiles' value and the `paper` profile's


def _define_stacked_gan(name: str) -> ImageBaseline:
    return ImageBaseline(name, partial(stacked.StackedGan, stacked.RECIPES[name]), stacked.RECIPES[name].defaults)


IMAGE_BASELINES = {
    "stackgan": _define_stacked_gan("StackGAN++"),
    "attngan": _define_stacked_gan("AttnGAN"),
    "mirrorgan": _define_stacked_gan("MirrorGAN"),
    "controlgan": _define_stacked_gan("ControlGAN"),
    "dfgan": ImageBaseline("DF-GAN", dfgan.DfGan, dfgan.DEFAULTS),
}
# The system names of the rows that follow the baselines.
OTHER_SYSTEMS = {"paper": "Ours", "flow": "Flow mapper", "starter": "Flow mapper, starter", "real": "Real photos"}
