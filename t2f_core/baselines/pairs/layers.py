"""Operations on padded sequences [N, T, C] that several pair models use. Padding affects none of their results."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.model import PairIndices, TextBatch

MASK_VALUE = -1e4


def build_length_mask(lengths: Tensor, max_length: int) -> Tensor:
    return torch.arange(max_length, device=lengths.device) < lengths[:, None]


def pool_mean(x: Tensor, weights: Tensor) -> Tensor:
    """`x` [N, T, C] -> its weighted mean [N, C]. `weights` [N, T] may be a boolean mask."""
    weights = weights.to(x.dtype)
    return ((weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6))[:, None] @ x)[:, 0]


def pool_adjacent(x: Tensor) -> Tensor:
    """Max-pool `x` along T with size and stride 2. An unpaired last position is kept."""
    return F.max_pool2d(x.transpose(1, 2)[:, :, None], (1, 2), ceil_mode=True)[:, :, 0].transpose(1, 2)


def pool_to_grid(matrix: Tensor, row_counts: Tensor, column_counts: Tensor, size: int) -> Tensor:
    """Max-pool the top left `row_counts` x `column_counts` [B] of `matrix` [B, n, m, ...] to [B, size, size, ...].

    An axis shorter than `size` is first upsampled by a power of two.
    """
    for lengths in (row_counts, column_counts):
        repeats = 2 ** (size / lengths).log2().sub(1e-4).ceil().clamp(min=0).long()[:, None]
        edges = torch.arange(size + 1, device=matrix.device) * lengths[:, None] * repeats // size
        first, last = edges[:, :-1] // repeats, (edges[:, 1:] - 1) // repeats
        offsets = torch.arange(int((last - first).max()) + 1, device=matrix.device)
        index = torch.minimum(first[..., None] + offsets, last[..., None])
        index = index + matrix.shape[1] * torch.arange(len(matrix), device=matrix.device)[:, None, None]
        cells = matrix.flatten(0, 1).index_select(0, index.flatten()).unflatten(0, index.shape)
        matrix = cells.amax(dim=2).transpose(1, 2)
    return matrix


def compute_squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """`a` [B, n, C] and `b` [B, m, C] -> [B, n, m]."""
    norms = a.square().sum(dim=2)[:, :, None] + b.square().sum(dim=2)[:, None]
    return torch.baddbmm(norms, a, b.transpose(1, 2), alpha=-2).relu()


def compute_word_similarities(texts: TextBatch, pairs: PairIndices) -> Tensor:
    """[B, n, m] for `pairs` of `texts`: 1 for equal tokens, 0 for padding, else the cosine, which replaces WordNet."""
    a, b = pairs.gather_rows(F.normalize(texts.words, dim=2))
    a_ids, b_ids = pairs.gather_rows(texts.ids)
    is_equal = a_ids.masked_fill(a_ids == 0, -1)[:, :, None] == b_ids[:, None]
    return (a @ b.transpose(1, 2)).masked_fill(is_equal, 1)


def compute_match_features(sentences: Tensor, pairs: PairIndices) -> Tensor:
    """[B, 2E + 1]: |u - v|, u * v and cos(u, v) for `pairs` of `sentences` [N, E]."""
    u, v = pairs.gather_rows(sentences)
    return torch.cat([(u - v).abs(), u * v, F.cosine_similarity(u, v)[:, None]], dim=1)


class Convolution(nn.Conv2d):
    """Convolves along T. Output t is the window that starts at t or, if `wide`, ends at t (T + kernel_size - 1)."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, wide: bool = False) -> None:
        # Conv2d accepts [N, T, C] as channels-last, whereas Conv1d would copy it.
        super().__init__(in_channels, out_channels, (1, kernel_size), padding=(0, kernel_size - 1))
        self.start = 0 if wide else kernel_size - 1

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0, self.start :]


class Bidirectional(nn.Module):
    """One recurrent layer per direction. Returns both states at every position: [N, T, 2 * hidden_size]."""

    def __init__(self, layer_type: type[nn.RNN | nn.LSTM], input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forwards = layer_type(input_size, hidden_size, batch_first=True)
        self.backwards = layer_type(input_size, hidden_size, batch_first=True)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        max_length = words.shape[1]
        reversed_positions = (lengths[:, None] - 1 - torch.arange(max_length, device=words.device)) % max_length
        index = (max_length * torch.arange(len(words), device=words.device)[:, None] + reversed_positions).flatten()

        def reverse_tokens(x: Tensor) -> Tensor:
            return x.flatten(0, 1).index_select(0, index).view(x.shape)

        return torch.cat([self.forwards(words)[0], reverse_tokens(self.backwards(reverse_tokens(words))[0])], dim=2)
