"""Saving a generator, and loading one from any supported file."""

from pathlib import Path

import torch

from t2f_core.io.weights import has_t2f_header, load_weights, report_invalid_weights, save_weights
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.networks.generator import Generator


def save_generator(generator: Generator, path: Path, half: bool = False) -> None:
    """Write `generator` to the safetensors file `path`, in fp16 if `half`."""
    save_weights(path, "generator", generator.state_dict(), generator.config.model_dump(), half)


def load_generator(
    path: str | Path, *, mapping_rate: float | None = None, conv_clamp: float | None = None
) -> Generator:
    """A frozen fp32 generator from `path`: t2f's safetensors or a published checkpoint. Nothing in it is executed.

    `mapping_rate` and `conv_clamp` (0 for none) apply only to a published checkpoint that does not record them.
    """
    path = Path(path)
    if not has_t2f_header(path):
        from t2f_core.stylegan.importers import import_generator

        return import_generator(path, mapping_rate=mapping_rate, conv_clamp=conv_clamp)
    tensors, config = load_weights(path, "generator")
    with report_invalid_weights(path), torch.random.fork_rng([]):
        generator = Generator(GeneratorConfig(**config))
        generator.load_state_dict(tensors)
    return generator.eval().requires_grad_(False)
