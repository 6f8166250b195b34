"""CDWE-BiLSTM: frozen token features in, the sentence vector out."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from t2f_core.config import BaseConfig
from t2f_core.io.weights import load_weights, report_invalid_weights, save_weights
from t2f_core.locations import resolve_moved_path
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.text.bilstm import BiLstm
from t2f_core.text.cdwe import Cdwe
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.tagger import PhraseTagger

NEGATED, OMITTED, AFFIRMED = range(3)
_CHUNK_SIZE = 32


class EncoderMetadata(BaseConfig):
    shape: TextEncoderConfig
    backbone: BackboneConfig
    backbone_revision: str  # from `compute_backbone_digest`
    feature_dim: int
    attributes: tuple[str, ...]
    tagger_concepts: tuple[str, ...] = ()  # empty if the encoder has no phrase tagger


class CdweBiLstm(nn.Module):
    def __init__(self, feature_dim: int, shape: TextEncoderConfig) -> None:
        super().__init__()
        self.sentence_dim = 2 * shape.hidden
        # The word vectors e of Eq. 9 are a projection of the backbone's states, so H is a free parameter.
        self.embed = nn.Sequential(nn.Linear(feature_dim, shape.width), nn.LayerNorm(shape.width))
        self.dropout = nn.Dropout(shape.dropout)
        self.cdwe = Cdwe(shape.width, shape.pool, shape.prototypes, shape.window)
        self.norm = nn.LayerNorm(shape.width)
        self.bilstm = BiLstm(shape.width, shape.hidden, shape.layers, shape.dropout)

    def forward(self, tokens: Sequence[Tensor]) -> Tensor:
        """`tokens`, a [T, F] tensor per text -> sentence vectors [B, 2 * hidden]."""
        device = self.norm.weight.device
        lengths = torch.tensor([len(text) for text in tokens], device=device)
        features = torch.cat([text.float() for text in tokens]).to(device)
        words = self.dropout(self.embed(features)).split(lengths.tolist())

        def pad_chunk(rows: Tensor) -> Tensor:
            return pad_sequence([words[row] for row in rows.tolist()], batch_first=True)

        return self._encode_chunks(pad_chunk, lengths).float()

    def encode_padded(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """As `forward`, for a padded batch of `tokens` [B, T, F] with the given `lengths` [B]."""

        def embed_chunk(rows: Tensor) -> Tensor:
            return self.dropout(self.embed(tokens[:, : int(lengths[rows[-1]])].index_select(0, rows)))

        return self._encode_chunks(embed_chunk, lengths)

    def _encode_chunks(self, get_words: Callable[[Tensor], Tensor], lengths: Tensor) -> Tensor:
        """Encode texts of similar `lengths` together. `get_words` returns the padded word vectors of given rows."""
        order = lengths.argsort(stable=True)
        sentences = []
        for rows in order.split(_CHUNK_SIZE):
            words = get_words(rows)
            mask = torch.arange(words.shape[1], device=words.device) < lengths[rows, None]
            sentences.append(self.bilstm(self.norm(self.cdwe(words, mask)), lengths[rows]))
        return torch.cat(sentences).index_select(0, order.argsort())


class TextEncoder(CdweBiLstm):
    """CDWE-BiLSTM with an attribute head, an optional phrase tagger, and the metadata that identifies its backbone."""

    def __init__(self, config: EncoderMetadata) -> None:
        super().__init__(config.feature_dim, config.shape)
        self.config = config
        self.head = nn.Linear(self.sentence_dim, 3 * len(config.attributes)) if config.attributes else None
        self.tagger = PhraseTagger(config.feature_dim, config.tagger_concepts) if config.tagger_concepts else None

    def set_tagger(self, tagger: PhraseTagger) -> None:
        """Store `tagger` with this encoder. It must read the same backbone's features."""
        self.tagger = tagger
        self.config = self.config.model_copy(update={"tagger_concepts": tagger.concepts})

    def compute_attribute_logits(self, sentences: Tensor) -> Tensor:
        """`sentences` [B, S] -> logits [B, K, 3] of each attribute being negated, omitted or affirmed."""
        logits = sentences[:, :0] if self.head is None else self.head(sentences)
        return logits.float().reshape(len(sentences), len(self.config.attributes), 3)

    def compute_attribute_scores(self, sentences: Tensor) -> Tensor:
        """`sentences` [B, S] -> P(affirmed) - P(negated) of each attribute: [B, K] in [-1, 1]."""
        probabilities = self.compute_attribute_logits(sentences).softmax(dim=2)
        return probabilities[..., AFFIRMED] - probabilities[..., NEGATED]

    def copy_weights_from(self, other: TextEncoder) -> None:
        """Copy CDWE-BiLSTM from `other`, which has the same shape, and the head's rows of shared attributes."""
        state = other.state_dict()
        self.load_state_dict({name: state[name] for name in state if not name.startswith("head.")}, strict=False)
        for index, attribute in enumerate(self.config.attributes):
            if attribute in other.config.attributes:
                source_index = other.config.attributes.index(attribute)
                for name in ("head.weight", "head.bias"):
                    self.state_dict()[name].split(3)[index].copy_(state[name].split(3)[source_index])

    def save(self, path: Path, half: bool = False) -> None:
        """Write safetensors to `path`, in fp16 if `half`."""
        save_weights(path, "text encoder", self.state_dict(), self.config.model_dump(), half)

    @classmethod
    def load(cls, path: Path) -> TextEncoder:
        """The frozen encoder stored at `path`."""
        tensors, config = load_weights(path, "text encoder")
        with report_invalid_weights(path):
            config["backbone"]["model"] = resolve_moved_path(config["backbone"]["model"], path)
            encoder = cls(EncoderMetadata(**config))
            encoder.load_state_dict(tensors)
        return encoder.eval().requires_grad_(False)
