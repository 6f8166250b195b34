"""NLM-RAE: the unfolding recursive autoencoder with dynamic pooling (Socher et al., 2011), on a balanced tree."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.layers import build_length_mask, compute_squared_distances, pool_to_grid
from t2f_core.baselines.pairs.model import CorpusStatistics, PairHead, PairIndices, PretrainedModel, TextBatch

_GRID_SIZE = 15
_CLASSIFIER_C = 0.3
_HASH_MODULUS = 2**31 - 1


class TreeLevel(NamedTuple):
    """The nodes at one height. A last node without a sibling is copied to the next level."""

    nodes: Tensor  # [N, T, W]
    hashes: Tensor  # [N, T]: a hash of each node's leaf tokens
    is_new: Tensor  # [N, T]: false for copied nodes and padding


class NlmRae(PretrainedModel):
    def __init__(self, statistics: CorpusStatistics, config: BaselineConfig) -> None:
        super().__init__()
        self.pair_count = statistics.pair_count
        self.encoder = nn.Linear(2 * statistics.width, statistics.width)
        self.decoder = nn.Linear(statistics.width, 2 * statistics.width)
        # Initially the encoder approximately averages two children, and the decoder duplicates their parent.
        with torch.no_grad():
            self.encoder.weight.mul_(0.1).add_(torch.eye(statistics.width).repeat(1, 2) / 2)
            self.decoder.weight.mul_(0.1).add_(torch.eye(statistics.width).repeat(2, 1))
            self.encoder.bias.zero_()
            self.decoder.bias.zero_()
        self.head = PairHead(_GRID_SIZE**2 + 8, clip=3)

    def build_trees(self, texts: TextBatch) -> list[TreeLevel]:
        levels = [TreeLevel(texts.unit_words, texts.ids, texts.mask)]
        lengths = texts.lengths
        while (node_count := levels[-1].nodes.shape[1]) > 1:
            children = F.pad(levels[-1].nodes, (0, 0, 0, node_count % 2)).unflatten(1, (-1, 2))
            left, right = F.pad(levels[-1].hashes, (0, node_count % 2)).unflatten(1, (-1, 2)).unbind(dim=2)
            is_new = build_length_mask(lengths // 2, children.shape[1])
            nodes = torch.where(is_new[..., None], self.encoder(children.flatten(2)).tanh(), children[:, :, 0])
            hashes = (left * left % _HASH_MODULUS * 1_000_003 + left + right * 999_983 + 1) % _HASH_MODULUS
            levels.append(TreeLevel(nodes, torch.where(is_new, hashes, left), is_new))
            lengths = (lengths + 1) // 2
        return levels

    def decode_to_leaves(self, levels: list[TreeLevel], height: int) -> Tensor:
        """Decode every node of `levels` at `height` into its leaves: [N, T, W]."""
        nodes = levels[height].nodes
        for level, child_level in zip(levels[height:0:-1], levels[height - 1 :: -1], strict=False):
            children = torch.where(level.is_new[..., None], self.decoder(nodes).tanh(), nodes.repeat(1, 1, 2))
            nodes = children.view(len(nodes), -1, nodes.shape[2])[:, : child_level.nodes.shape[1]]
        return nodes

    def compute_pretraining_loss(self, texts: TextBatch) -> Tensor:
        levels = self.build_trees(texts)
        positions = torch.arange(texts.ids.shape[1], device=texts.ids.device)
        total = self.decoder.bias.sum() * 0  # differentiable even if every text has one token
        for height in range(1, len(levels)):
            errors = (self.decode_to_leaves(levels, height) - levels[0].nodes).square().sum(dim=2)
            total = total + (errors * (levels[height].is_new[:, positions >> height] & texts.mask)).sum()
        return total / texts.mask.sum()

    def collect_nodes(self, texts: TextBatch) -> TreeLevel:
        """The n leaves, then the n - 1 internal nodes in order of height, for each of `texts`."""
        nodes, hashes, is_new = (torch.cat(fields, dim=1) for fields in zip(*self.build_trees(texts), strict=True))
        order = (~is_new).byte().argsort(dim=1, stable=True)[:, : 2 * texts.ids.shape[1] - 1]
        rows = torch.arange(len(order), device=order.device)[:, None]
        return TreeLevel(nodes[rows, order], hashes[rows, order], is_new[rows, order])

    def pool_distances(self, trees: TreeLevel, pairs: PairIndices) -> Tensor:
        """[B, 15, 15]: the min-pooled matrix of distances between the nodes of `pairs` of `trees`."""
        distances = compute_squared_distances(*pairs.gather_rows(trees.nodes))
        return pool_to_grid(-distances, *pairs.gather_rows(trees.is_new.sum(dim=1)), _GRID_SIZE).neg().sqrt()

    @torch.no_grad()
    def extract_features(self, texts: TextBatch, pairs: PairIndices) -> Tensor:
        trees = self.collect_nodes(texts)
        a_length, b_length = pairs.gather_rows(texts.lengths.float())
        overlaps = _compute_overlaps(texts.ids, pairs) + _compute_overlaps(trees.hashes * trees.is_new, pairs)
        extras = [*_compute_numeral_flags(texts.numerals, pairs), (a_length - b_length).abs(), *overlaps]
        return torch.cat([self.pool_distances(trees, pairs).flatten(1), torch.stack(extras, dim=1)], dim=1)

    def compute_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return super().compute_loss(scores, labels) + self.head.compute_l2_penalty(_CLASSIFIER_C, self.pair_count)


def _compute_overlaps(keys: Tensor, pairs: PairIndices) -> list[Tensor]:
    """For both texts in `pairs`, the fraction of its non-zero `keys` that also occur in the other."""
    a, b = pairs.gather_rows(keys.sort(dim=1).values)
    fractions = []
    for queries, targets in ((a, b), (b, a)):
        is_found = targets.gather(1, torch.searchsorted(targets, queries).clamp(max=keys.shape[1] - 1)) == queries
        fractions.append((is_found & (queries > 0)).sum(dim=1) / (queries > 0).sum(dim=1).clamp(min=1))
    return fractions


def _compute_numeral_flags(numerals: Tensor, pairs: PairIndices) -> list[Tensor]:
    """Whether the two sets of `numerals` in `pairs` are equal, whether they intersect, and whether one is a subset."""
    a_overlap, b_overlap = _compute_overlaps(numerals, pairs)
    a_is_empty, b_is_empty = pairs.gather_rows((numerals == 0).all(dim=1))
    a_is_subset = (a_overlap == 1) | a_is_empty
    b_is_subset = (b_overlap == 1) | b_is_empty
    return [flag.float() for flag in (a_is_subset & b_is_subset, a_overlap > 0, a_is_subset ^ b_is_subset)]
