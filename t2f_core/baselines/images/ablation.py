"""Table 3's ablations: text encoders without CDWE or the BiLSTM, and StyleGAN behind the baselines' interface."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from t2f_core.baselines.images.adversarial import ConditionalGenerator, GeneratorOutput
from t2f_core.baselines.images.batches import TextEmbedder, TextEmbeddings
from t2f_core.mapper.base import Mapper
from t2f_core.pixels import resize_batch
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.text.encoder import EncoderMetadata, TextEncoder

# The system name of each variant ENCODER-GENERATOR, in table order.
ABLATIONS = {
    "mean-gan": "GAN",
    "cdwe-gan": "+CDWE",
    "bilstm-gan": "+BiLSTM",
    "mean-stylegan": "+StyleGAN",
    "cdwe_bilstm-gan": "+CDWE+BiLSTM",
    "cdwe-stylegan": "+CDWE+StyleGAN",
    "bilstm-stylegan": "+BiLSTM+StyleGAN",
    "cdwe_bilstm-stylegan": "+CDWE+BiLSTM+StyleGAN",
}


class _IdentityEmbedding(nn.Module):
    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        return words


class _MeanPooling(nn.Module):
    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        mask = torch.arange(words.shape[1], device=words.device) < lengths[:, None]
        return (words * mask[..., None]).sum(dim=1) / lengths[:, None]


def build_ablated_encoder(metadata: EncoderMetadata, cdwe: bool, bilstm: bool) -> TextEncoder:
    """The encoder for `metadata`, with the identity as CDWE unless `cdwe`, and mean pooling unless `bilstm`."""
    encoder = TextEncoder(metadata)
    if not cdwe:
        encoder.add_module("cdwe", _IdentityEmbedding())
    if not bilstm:
        encoder.add_module("bilstm", _MeanPooling())
        encoder.sentence_dim = metadata.shape.width
        if encoder.head:
            encoder.head = nn.Linear(encoder.sentence_dim, encoder.head.out_features)
    return encoder


def build_sentence_embedder(corpus: Sequence[str], sentences: Tensor, device: torch.device) -> TextEmbedder:
    """An embedder onto `device` that looks up texts of `corpus` in `sentences` [N, S], and treats each as one word."""
    indices = {text: index for index, text in enumerate(corpus)}

    def embed_texts(texts: Sequence[str]) -> TextEmbeddings:
        vectors = sentences[[indices[text] for text in texts]].to(device)
        return TextEmbeddings(vectors, vectors[:, None], vectors.new_ones(len(texts), 1, dtype=torch.long))

    return embed_texts


class MappedStyleGan(ConditionalGenerator):
    """The paper's mapper and its frozen StyleGAN, with the output resized to `resolution`."""

    def __init__(self, mapper: Mapper, generator: Generator, resolution: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.mapper = mapper
        self.generator = generator
        self.resolution = resolution
        self.dtype = dtype
        self.noise_dim = mapper.noise_dim

    def forward(self, noise: Tensor, text: TextEmbeddings) -> GeneratorOutput:
        with torch.autocast(noise.device.type, enabled=False):
            batches = self.generator.mapping(self.mapper(text.sentence, noise)).split(
                self.generator.inference_batch_size
            )
            images = [resize_batch(self.generator.synthesis(w, self.dtype), self.resolution) for w in batches]
        return GeneratorOutput([torch.cat(images)], text.sentence)
