"""The phrase tagger: for each token, the concept that it requests beyond CelebA's attributes, if any."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from t2f_core.pretrained.text_backbone import TextBackbone
from t2f_core.text.bilstm import BiLstm
from t2f_core.text.normalise import normalise_text, slice_original_text

NO_REQUEST = 0  # the first class; class 1 + k is concept k
_WIDTH = 192
_DROPOUT = 0.2
# Text is tagged in chunks of about the training texts' length, which end at a clause boundary where there is one.
_CHUNK = re.compile(r".{1,80}$|.{1,80}[。,.!?;]|.{1,80}")
# A span is a run of tokens above the first probability, of which one exceeds the second.
_SPAN_THRESHOLD = 0.5
_PEAK_THRESHOLD = 0.9
# The concepts that an attribute draws closely enough for a request to count as supported.
_APPROXIMATED_CONCEPTS = {
    "Bangs": ("Blunt_Bangs", "Side_Swept_Bangs"),
    "Blond_Hair": ("Platinum_Hair",),
    "Brown_Hair": ("Light_Brown_Hair",),
    "Eyeglasses": ("Thick_Framed_Glasses", "Thin_Framed_Glasses"),
    "Gray_Hair": ("White_Hair", "Salt_And_Pepper_Hair"),
    "Heavy_Makeup": ("Smoky_Eyes",),
    "Narrow_Eyes": ("Small_Eyes",),
    "No_Beard": ("Full_Beard",),
    "Pale_Skin": ("Fair_Skin",),
    "Smiling": ("Laughing", "Toothy_Smile", "Closed_Lip_Smile", "Stern"),
    "Wavy_Hair": ("Curly_Hair",),
    "Wearing_Lipstick": ("Red_Lipstick",),
    "Young": ("Teenager", "Twenties", "Thirties", "Middle_Aged", "Old_Age"),
}
_DEFAULT_CONCEPTS = ("Frontal_View",)  # aligned photos show these without a request


def list_supported_concepts(attributes: Collection[str]) -> set[str]:
    """The concepts that a model trained on `attributes` draws."""
    approximated = (concept for name in attributes for concept in _APPROXIMATED_CONCEPTS.get(name, ()))
    return {*attributes, *approximated, *_DEFAULT_CONCEPTS}


class PhraseTagger(nn.Module):
    def __init__(self, feature_dim: int, concepts: Sequence[str]) -> None:
        super().__init__()
        self.concepts = tuple(concepts)
        self.embed = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(feature_dim, _WIDTH), nn.LayerNorm(_WIDTH), nn.GELU()
        )
        self.bilstm = BiLstm(_WIDTH, _WIDTH // 2, layers=2, dropout=_DROPOUT)
        self.head = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_WIDTH, 1 + len(concepts)))

    def forward(self, tokens: Sequence[Tensor]) -> Tensor:
        """`tokens`, a [T, F] tensor per text -> the class logits [sum(T), 1 + K] of all tokens."""
        device = next(self.parameters()).device
        lengths = torch.tensor([len(text) for text in tokens], device=device)
        words = self.embed(torch.cat(list(tokens)).to(device, torch.float32))
        states, _ = self.bilstm.compute_states(pad_sequence(words.split(lengths.tolist()), batch_first=True), lengths)
        mask = torch.arange(states.shape[1], device=device) < lengths[:, None]
        return self.head(words + states[mask]).float()

    def find_unsupported_phrases(
        self, text: str, tokens: Tensor, backbone: TextBackbone, attributes: Collection[str]
    ) -> list[str]:
        """The distinct phrases of `text`, as typed, that a model of `attributes` cannot draw.

        `tokens` [T, F] holds the features that `backbone` gives the whole normalised text.
        """
        chunks = list(_CHUNK.finditer(normalise_text(text)))
        phrases = []
        for chunk in chunks:
            chunk_tokens = tokens if len(chunks) == 1 else backbone.encode([chunk[0]], batch_size=1)[0].tokens
            offsets = backbone.compute_token_offsets(chunk[0])
            for start, end in self.find_unsupported_spans(chunk_tokens, offsets, attributes):
                phrases.append(slice_original_text(text, chunk.start() + start, chunk.start() + end))
        return [phrase for phrase in dict.fromkeys(phrases) if any(map(str.isalnum, phrase))]

    def find_unsupported_spans(
        self, tokens: Tensor, offsets: Sequence[tuple[int, int]], attributes: Collection[str]
    ) -> list[tuple[int, int]]:
        """The character ranges that request what a model of `attributes` cannot draw.

        `tokens` [T, F] holds one text's features, and `offsets` each token's range, which is empty for special tokens.
        """
        supported = list_supported_concepts(attributes)
        classes = [1 + index for index, concept in enumerate(self.concepts) if concept not in supported]
        probabilities = self([tokens]).softmax(dim=1)[:, classes].sum(dim=1).tolist()
        rows = [row for row, (start, end) in enumerate(offsets) if start < end]
        runs = [list(run) for inside, run in groupby(rows, lambda row: probabilities[row] > _SPAN_THRESHOLD) if inside]
        return [
            (offsets[run[0]][0], offsets[run[-1]][1])
            for run in runs
            if max(probabilities[row] for row in run) > _PEAK_THRESHOLD
        ]
