"""The whole model: text encoder, mapper and generator, as one directory of safetensors."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.io.weights import load_weights, report_invalid_weights, save_weights
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.mapper.base import Mapper, MapperDimensions, Sampler
from t2f_core.mapper.registry import MAPPERS
from t2f_core.pixels import Pixels, to_pixels
from t2f_core.pretrained.backbone_digest import verify_backbone
from t2f_core.pretrained.loaders import load_backbone
from t2f_core.pretrained.text_backbone import TextBackbone
from t2f_core.request import validate_request
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.storage import load_generator, save_generator
from t2f_core.text.encoder import TextEncoder
from t2f_core.text.normalise import normalise_text

log = logging.getLogger(__name__)

_COMPONENTS = ("text", "mapper", "generator", "probe")


def _digest_model_directory(directory: Path) -> str:
    """A digest of the weight files in `directory` that determine a model's images."""
    paths = [directory / f"{component}.safetensors" for component in _COMPONENTS]
    return compute_digest({path.name: compute_file_digest(path) for path in paths if path.exists()})


def _load_mapper(path: Path) -> tuple[Mapper, Probe | None]:
    """The mapper in the file `path`, and the probe that was saved beside it, if any."""
    tensors, metadata = load_weights(path, "mapper")
    with report_invalid_weights(path):
        spec = MAPPERS[metadata["settings"]["kind"]]
        config = spec.config_class(**metadata["settings"])
        mapper = spec.network_class(config, MapperDimensions(**metadata["dimensions"]))
        mapper.load_state_dict(tensors)
    probe_path = path.with_name("probe.safetensors")
    has_probe = metadata["requires_probe"] or probe_path.exists()  # t2f 0.6 saved a probe without setting the flag
    return mapper, Probe.load(probe_path) if has_probe else None


def _check_dimensions(directory: Path, expected: MapperDimensions, encoder: TextEncoder, generator: Generator) -> None:
    """Raise InputError if `encoder` or `generator`, from `directory`, does not have the mapper's `expected` sizes."""
    sizes = [
        ("text", "sentence", encoder.sentence_dim),
        ("text", "attributes", len(encoder.config.attributes)),
        ("generator", "z", generator.config.z_dim),
        ("generator", "w", generator.config.w_dim),
    ]
    for component, name, size in sizes:
        expected_size = getattr(expected, name)
        if expected_size and size != expected_size:
            path = directory / f"{component}.safetensors"
            raise InputError(f"{path}: its {name} size is {size}, and the mapper's is {expected_size}")


class PromptEncoding(NamedTuple):
    """The text encoder's output for one description."""

    sentence: Tensor  # [1, S], as `draw` takes it
    traits: dict[str, bool]
    problem: Literal["unreadable", "no_trait"] | None
    unsupported: list[str]  # the phrases, as typed, that request something which the model cannot draw


class TextToFace:
    def __init__(
        self, encoder: TextEncoder, mapper: Mapper, generator: Generator, runtime: Runtime, probe: Probe | None = None
    ) -> None:
        """The mapper's sampler may use `probe`, which predicts attributes from w."""
        self.encoder = encoder
        self.mapper = mapper
        self.generator = generator
        self.runtime = runtime
        self.probe = probe
        for network in (encoder, mapper, generator):
            network.eval().requires_grad_(False).to(runtime.device)

    @classmethod
    def load(cls, path: str | Path | None = None, runtime: Runtime | None = None) -> TextToFace:
        """Load the directory `path`, by default the starter. `runtime` defaults to fp32, for reproducible faces."""
        directory = STARTER_DIRECTORY if path is None else Path(path)
        if not (directory / "mapper.safetensors").is_file():
            raise InputError(f"{directory}: not a t2f model directory (it has no mapper.safetensors)")
        with torch.random.fork_rng([]):
            mapper, probe = _load_mapper(directory / "mapper.safetensors")
            encoder = TextEncoder.load(directory / "text.safetensors")
        generator = load_generator(directory / "generator.safetensors")
        _check_dimensions(directory, mapper.dimensions, encoder, generator)
        model = cls(encoder, mapper, generator, runtime or Runtime.from_options(precision="fp32"), probe)
        model.digest = _digest_model_directory(directory)  # now, because the files may be replaced later
        return model

    def save(self, directory: Path, half: bool = False) -> None:
        """Write the model's files to `directory`, in fp16 if `half`."""
        config = {
            "settings": self.mapper.config.model_dump(),
            "dimensions": self.mapper.dimensions.model_dump(),
            "requires_probe": self.probe is not None,
        }
        self.encoder.save(directory / "text.safetensors", half)
        save_generator(self.generator, directory / "generator.safetensors", half)
        save_weights(directory / "mapper.safetensors", "mapper", self.mapper.state_dict(), config, half)
        if self.probe:
            self.probe.save(directory / "probe.safetensors", half)
        else:
            (directory / "probe.safetensors").unlink(missing_ok=True)

    @cached_property
    def digest(self) -> str:
        """16 hex digits that identify the files that the model was loaded from, or else those that `save` writes."""
        with tempfile.TemporaryDirectory() as directory:
            self.save(Path(directory))
            return _digest_model_directory(Path(directory))

    @property
    def default_guidance(self) -> float | None:
        """The guidance that `guidance=None` selects, or None if the mapper has no guidance."""
        return self.sampler.default_guidance

    @cached_property
    def sampler(self) -> Sampler:
        sampler_class = MAPPERS[self.mapper.config.kind].sampler_class
        return sampler_class(self.mapper, self.generator, self.probe, self.encoder.config.attributes)

    @cached_property
    def backbone(self) -> TextBackbone:
        config = self.encoder.config
        verify_backbone(config.backbone.model, config.backbone_revision)
        return load_backbone(config.backbone, self.runtime)

    def generate(
        self, texts: str | Sequence[str], n: int = 1, seed: int = 0, guidance: float | None = None
    ) -> list[Image.Image]:
        """`n` faces for each of `texts`, text by text. Face k uses `seed + k`; `guidance` defaults to the model's."""
        return [Image.fromarray(face) for face in self.generate_pixels(texts, n, seed, guidance)]

    def generate_pixels(
        self, texts: str | Sequence[str], n: int = 1, seed: int = 0, guidance: float | None = None
    ) -> Iterator[Pixels]:
        """As `generate`, one uint8 [H, W, 3] at a time.

        The batch size is 1, because rounding depends on it: a text and seed give the same pixels in any request.
        """
        texts = [texts] if isinstance(texts, str) else list(texts)
        validate_request(texts, n, seed, guidance)
        for prompt in map(self.encode_prompt, texts):
            for offset in range(n):
                yield self.draw(prompt.sentence, [seed + offset], guidance)[0]

    def between(
        self, first: str, last: str, steps: int, n: int = 1, seed: int = 0, guidance: float | None = None
    ) -> Iterator[Pixels]:
        """`n` strips of `steps` faces from the text `first` to `last`. `seed` and `guidance` are as for `generate`."""
        validate_request([first, last], n, seed, guidance, steps)
        prompts = [self.encode_prompt(text) for text in (first, last)]
        for offset in range(n):
            yield from self.interpolate_prompts(prompts, steps, seed + offset, guidance)

    def interpolate_prompts(
        self, prompts: Sequence[PromptEncoding], steps: int, seed: int, guidance: float | None
    ) -> Iterator[Pixels]:
        """`steps` faces on the straight line in W between the two `prompts`' latents for `seed` and `guidance`."""
        start, end = (self._sample_latents(prompt.sentence, [seed], guidance) for prompt in prompts)
        for step in range(steps):
            yield self._synthesize_images(torch.lerp(start, end, step / (steps - 1)))[0]

    def understand(self, text: str) -> dict[str, bool]:
        """The attributes that the encoder predicts for `text`, under the names of its training labels."""
        return self.interpret(text).traits

    @torch.no_grad()
    def interpret(self, text: str) -> PromptEncoding:
        """The sentence vector, attributes and unsupported phrases of `text`, and any reason why it has no effect."""
        validate_request([text], 1, 0, None)
        normalised_text = normalise_text(text)
        attributes = self.encoder.config.attributes
        tokens = self.backbone.encode([normalised_text], batch_size=1)[0].tokens
        sentence = self.encoder([tokens])
        scores = self.encoder.compute_attribute_scores(sentence)[0].tolist()
        traits = {name: score > 0 for name, score in zip(attributes, scores, strict=True) if abs(score) > 0.5}
        if self.backbone.compute_unknown_fraction(normalised_text) > 0.5:
            return PromptEncoding(sentence, traits, "unreadable", [])
        tagger = self.encoder.tagger
        phrases = tagger.find_unsupported_phrases(text, tokens, self.backbone, attributes) if tagger else []
        return PromptEncoding(sentence, traits, "no_trait" if attributes and not traits else None, phrases)

    def encode_prompt(self, text: str) -> PromptEncoding:
        """As `interpret`, and log a warning if the faces will not match `text`."""
        prompt = self.interpret(text)
        if prompt.problem == "unreadable":
            log.warning("The text model cannot read most of %r; the faces will not follow it.", text[:40])
        elif prompt.problem == "no_trait":
            log.warning("%r names no trait that this model can draw; the faces will be arbitrary.", text[:40])
        if prompt.unsupported:
            log.warning("In %r, this model cannot draw: %s", text[:40], ", ".join(map(repr, prompt.unsupported)))
        return prompt

    def draw(
        self, sentences: Tensor, seeds: Sequence[int], guidance: float | None = None, points: Tensor | None = None
    ) -> Pixels:
        """One face per row of `sentences` [B, S], at `guidance`. Its noise depends only on its entry in `seeds`.

        `points` [B, 10] holds x and y of the eyes, the nose and the mouth's corners, as fractions of the edge length.
        """
        return self._synthesize_images(self._sample_latents(sentences, seeds, guidance, points))

    @torch.no_grad()
    def _sample_latents(
        self, sentences: Tensor, seeds: Sequence[int], guidance: float | None, points: Tensor | None = None
    ) -> Tensor:
        if points is not None and not self.mapper.dimensions.points:
            raise InputError("points: this model has not learnt key points; artifacts/realism/model has")
        device = self.runtime.device
        noise = np.stack([np.random.default_rng(s).standard_normal(self.mapper.noise_dim, np.float32) for s in seeds])
        sentences = sentences.to(device)
        points = None if points is None else points.to(device)
        scores = self.encoder.compute_attribute_scores(sentences)
        return self.sampler.sample_latents(sentences, scores, torch.from_numpy(noise).to(device), guidance, points)

    @torch.no_grad()
    def _synthesize_images(self, w: Tensor) -> Pixels:
        batches = w.split(self.generator.inference_batch_size)
        return np.concatenate([to_pixels(self.generator.synthesis(batch, self.runtime.dtype)) for batch in batches])
