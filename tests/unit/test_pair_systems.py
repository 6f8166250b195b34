"""The distinguishing properties of each pair model, and the invariance of all to padding and batch composition."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from t2f_core.baselines.pairs.am_cnn import compute_attention
from t2f_core.baselines.pairs.arc2 import compute_interactions
from t2f_core.baselines.pairs.bi_cnn_mi import GRID_SIZES, DimensionwiseConvolution, pool_k_max
from t2f_core.baselines.pairs.brnn import compute_lexical_score
from t2f_core.baselines.pairs.cdwe_bilstm import CdweBiLstmClassifier
from t2f_core.baselines.pairs.cnn_svm import compute_hinge_loss
from t2f_core.baselines.pairs.config import BaselineConfig
from t2f_core.baselines.pairs.corpus import hash_numerals
from t2f_core.baselines.pairs.layers import compute_match_features, pool_adjacent, pool_to_grid
from t2f_core.baselines.pairs.model import CorpusStatistics, PairIndices, TextBatch
from t2f_core.baselines.pairs.registry import ENCODER_SYSTEM, PAIR_BASELINES
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.encoder import EncoderMetadata, TextEncoder

WIDTH = 16
WORDS = F.pad(torch.randn(60, WIDTH, generator=torch.Generator().manual_seed(0)), (0, 0, 1, 0))
SYNONYM_OF_3 = 60
WORDS[SYNONYM_OF_3] = WORDS[3] + 0.1 * WORDS[4]
STATISTICS = CorpusStatistics(WIDTH, max_tokens=48, text_count=100, pair_count=100, frequencies=torch.arange(61.0))
CONFIG = BaselineConfig(maps=8, dimension_maps=2, hidden=6, mlp=8, bigram_buckets=97)
ENCODER_CONFIG = TextEncoderConfig(width=16, pool=4, prototypes=3, window=2, hidden=6, layers=2, dropout=0.4)
FIRST_PAIR = PairIndices(torch.tensor([0]), torch.tensor([1]))


def build_model(name, config=CONFIG):
    """The model `name`, with noise added to its weights so that none is zero."""
    torch.manual_seed(0)
    if name == ENCODER_SYSTEM:
        model = CdweBiLstmClassifier(STATISTICS, ENCODER_CONFIG)
    else:
        model = PAIR_BASELINES[name](STATISTICS, config)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return model.eval()


def build_batch(*sentences, padding=0):
    length = max(map(len, sentences)) + padding
    ids = torch.tensor([[*sentence, *[0] * (length - len(sentence))] for sentence in sentences])
    return TextBatch(WORDS[ids], ids, torch.zeros(len(ids), 2, dtype=torch.long))


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=actual.dtype), atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", [*PAIR_BASELINES, ENCODER_SYSTEM])
@pytest.mark.parametrize(("a_length", "b_length"), [(1, 1), (2, 7), (5, 4), (19, 16)])
def test_score_is_independent_of_padding_and_other_texts_in_the_batch(name, a_length, b_length):
    model = build_model(name)
    a = range(1, a_length + 1)
    b = range(30, 30 + b_length)
    expected = model(build_batch(a, b), FIRST_PAIR)
    assert_close(model(build_batch(a, b, padding=5), FIRST_PAIR), expected)
    scores = model(build_batch(range(1, 42), b, [9], a), PairIndices(torch.tensor([0, 3, 2]), torch.tensor([3, 1, 0])))
    assert_close(scores[1:2], expected)


def test_grid_pooling_takes_each_cell_maximum_and_upsamples_short_axes():
    matrix = torch.randn(2, 9, 9)
    pooled = pool_to_grid(matrix, torch.tensor([8, 2]), torch.tensor([4, 1]), 4)
    assert_close(pooled[0], F.max_pool2d(matrix[:1, :8, :4], (2, 1))[0])
    assert_close(pooled[1], matrix[1, [0, 0, 1, 1], :1].expand(4, 4))


def test_cnn_svm_coverage_is_one_for_a_subset_and_lower_for_its_superset():
    superset, subset = build_model("CNN-SVM").compute_coverage(build_batch([1, 2, 3, 4, 5], [4, 2]), FIRST_PAIR)[0]
    assert_close(subset, 1.0)
    assert superset < 0.9


def test_cnn_svm_has_no_gradient_beyond_the_margin_or_in_the_frozen_cnn():
    scores = torch.tensor([1.5, -1.5, 0.5, 0.5], requires_grad=True)
    compute_hinge_loss(scores, torch.tensor([1.0, 0, 1, 0])).backward()
    assert_close(scores.grad, [0, 0, -0.25, 0.25])
    model = build_model("CNN-SVM")
    model.begin_phase(1)
    model.compute_loss(model(build_batch([1, 2, 3], [4, 5]), FIRST_PAIR), torch.ones(1)).backward()
    updated = {name for name, weight in model.named_parameters() if weight.grad is not None}
    assert updated == {"head.out.weight", "head.out.bias"}


@pytest.mark.parametrize("length", [1, 4, 7, 40])
@torch.no_grad()
def test_nlm_rae_has_2n_minus_1_nodes_and_zero_self_distance(length):
    model = build_model("NLM-RAE")
    batch = build_batch(range(1, length + 1), range(1, length + 1))
    trees = model.collect_nodes(batch)
    levels = model.build_trees(batch)
    assert trees.is_new.sum(dim=1).tolist() == [2 * length - 1] * 2
    assert levels[-1].nodes.shape[1] == 1
    assert model.decode_to_leaves(levels, len(levels) - 1).shape == (2, length, WIDTH)
    pooled = model.pool_distances(trees, FIRST_PAIR)[0]
    assert pooled.shape == (15, 15)
    assert_close(pooled.diagonal(), torch.zeros(15), tolerance=2e-3)  # the square root of a rounding error
    assert length == 1 or pooled.max() > 0.1


def test_nlm_rae_loss_reconstructs_the_leaves_of_each_node():
    model = build_model("NLM-RAE")
    batch = build_batch([1, 2, 3], padding=3)
    a, b, c = batch.unit_words[0, :3]
    ab = model.encoder(torch.cat([a, b])).tanh()
    decoded_ab, decoded_c = model.decoder(model.encoder(torch.cat([ab, c])).tanh()).tanh().chunk(2)
    errors = [model.decoder(node).tanh() - torch.cat([a, b]) for node in (ab, decoded_ab)] + [decoded_c - c]
    assert_close(model.compute_pretraining_loss(batch), torch.cat(errors).square().sum() / 3)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [("none", "none", [1, 0, 0]), ("3 of 4.5", "4.5, 3", [1, 1, 0]), ("3 of 4", "3", [0, 1, 1]), ("3", "4", [0, 0, 0])],
)
def test_nlm_rae_appends_numeral_flags_length_difference_and_overlaps(a, b, flags):
    batch = build_batch([1, 2, 3, 4], [1, 2])._replace(numerals=torch.tensor([hash_numerals(a), hash_numerals(b)]))
    assert_close(build_model("NLM-RAE").extract_features(batch, FIRST_PAIR)[0, -8:], [*flags, 2, 2 / 4, 1, 3 / 7, 1])


def test_arc1_encodes_sentences_independently_and_zeroes_padding():
    model = build_model("ARC-I")
    for convolution in model.rounds:
        nn.init.constant_(convolution.bias, 5.0)
    batches = build_batch([1, 2, 3], [4, 5, 6]), build_batch([1, 2, 3], [7, 8, 9])
    assert torch.equal(*(model.extract_features(batch, FIRST_PAIR)[0, : CONFIG.maps] for batch in batches))
    feature_maps = model.compute_feature_maps(build_batch([1, 2, 3], padding=13))[0]
    assert feature_maps[0].any()
    assert not feature_maps[1:].any()


@pytest.mark.parametrize("text_index", [0, 1])
def test_arc2_token_affects_only_rows_or_columns_whose_window_contains_it(text_index):
    model = build_model("ARC-II")
    sentences = [list(range(1, 10)), list(range(11, 20))]

    def compute_first_layer():
        windows = model.encode_windows(build_batch(*sentences))
        return compute_interactions(windows[:1, :, : CONFIG.maps], windows[1:, :, CONFIG.maps :])[0]

    before = compute_first_layer()
    sentences[text_index][5] = 40
    changed = (compute_first_layer() - before).abs().amax(dim=(1 - text_index, 2)) > 1e-6
    assert changed.nonzero().flatten().tolist() == [3, 4, 5]


def test_arc2_pooling_commutes_with_the_interaction_layer():
    rows = torch.randn(2, 7, 3)
    columns = torch.randn(2, 4, 3)
    pooled = F.max_pool2d(compute_interactions(rows, columns).permute(0, 3, 1, 2), 2, ceil_mode=True)
    assert_close(compute_interactions(pool_adjacent(rows), pool_adjacent(columns)), pooled.permute(0, 2, 3, 1))


def test_am_cnn_sentence_vector_depends_on_the_other_sentence():
    model = build_model("AM-CNN")
    vectors = [model.encode_pairs(build_batch([1, 2, 3], other), FIRST_PAIR)[0] for other in ([1, 5, 6], [7, 8, 3])]
    assert (vectors[0] - vectors[1]).abs().max() > 1e-3


def test_am_cnn_has_unit_self_attention_and_finite_gradients_for_identical_sentences():
    model = build_model("AM-CNN")
    batch = build_batch([1, 2, 3], [1, 2, 3])
    weights = compute_attention(*FIRST_PAIR.gather_rows(batch.unit_words), *FIRST_PAIR.gather_rows(batch.mask))[0]
    assert_close(weights.diagonal(), torch.ones(3), tolerance=2e-3)
    assert_close(weights[0, 1], 1 / (1 + (WORDS[1] - WORDS[2]).norm() / WIDTH**0.5))
    model(batch, FIRST_PAIR).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_brnn_last_token_affects_only_the_backward_state_at_position_zero():
    batch = build_batch([1, 2, 3], [1, 2, 9], padding=2)
    states = build_model("BRNN").rnn(batch.words, batch.lengths)[:, 0]
    forward, backward = (states[0] - states[1]).abs().chunk(2)
    assert forward.max() < 1e-6
    assert backward.max() > 1e-3


def test_brnn_scores_a_synonym_above_an_unrelated_word():
    identical, synonym, unrelated = (
        compute_lexical_score(build_batch([1, 2, 3], [1, 2, 2, word]), FIRST_PAIR)[0] for word in (3, SYNONYM_OF_3, 20)
    )
    assert_close(identical, 1.0)
    assert_close(unrelated, 2 / 3)
    assert identical > synonym > 0.95


def test_bi_cnn_mi_k_max_pooling_preserves_order():
    x = torch.tensor([[3.0, 1, 5, 2], [-1, -3, -2, 9]])[..., None]
    assert pool_k_max(x, torch.tensor([4, 3]), torch.tensor([2, 1]))[..., 0].tolist() == [[3, 5], [-1, 0]]


def test_bi_cnn_mi_convolves_per_dimension_and_averages_adjacent_dimensions():
    block = DimensionwiseConvolution(dimensions=4, in_maps=2, out_maps=3, width=5)
    x = torch.randn(1, 6, 8)
    filters = block.filters.view(5, 4, 2, 3).permute(1, 3, 2, 0).flatten(0, 1)
    grouped = F.conv1d(x.transpose(1, 2), filters, padding=4, groups=4)
    assert_close(block(x, torch.tensor([6]))[0][0], grouped.view(2, 2, 3, 10).mean(dim=1).flatten(0, 1).T.tanh())


@pytest.mark.parametrize("level", range(4))
def test_bi_cnn_mi_score_depends_on_each_level(level):
    model = build_model("Bi-CNN-MI")
    features = model.extract_features(build_batch(range(1, 9), range(4, 14)), FIRST_PAIR)
    groups = list(features.split([size**2 for size in GRID_SIZES], dim=1))
    groups[level] = groups[level] * 0
    assert (model.head(torch.cat(groups, dim=1)) - model.head(features)).abs() > 1e-4


def test_br_bilstm_averages_ngrams_and_is_order_invariant_without_bigrams():
    model = build_model("BR-BiLSTM")
    batch = build_batch([1, 2, 3], [2, 1, 3], padding=1)
    unigrams = WORDS[1:4] + model.offsets[1:4]
    bigrams = model.bigrams[[(1 * 1_000_003 + 2) % 97, (2 * 1_000_003 + 3) % 97]]
    means = model.encode_texts(batch)[:, :WIDTH]
    assert_close(means[0], torch.cat([unigrams, bigrams]).mean(dim=0))
    assert (means[0] - means[1]).abs().max() > 1e-3
    expected_contexts = [(unigrams[1] + unigrams[2] + bigrams[1]) / 3, (unigrams[0] + unigrams[2]) / 2]
    assert_close(model.compute_contexts(batch, dropout=0)[0, :2], torch.stack(expected_contexts))
    unigram_model = build_model("BR-BiLSTM", CONFIG.model_copy(update={"bigram_buckets": 0}))
    assert_close(*unigram_model.encode_texts(batch)[:, :WIDTH])


@pytest.mark.parametrize(
    ("name", "weight"), [("NLM-RAE", "encoder.weight"), ("Bi-CNN-MI", "short.filters"), ("BR-BiLSTM", "bigrams")]
)
def test_pretraining_updates_weights_that_the_classifier_uses(name, weight):
    model = build_model(name)
    model.compute_pretraining_loss(build_batch(range(1, 9), [4, 5])).backward()
    assert model.get_parameter(weight).grad.abs().max() > 0


def test_cdwe_bilstm_classifier_uses_the_sentence_vectors_of_the_text_encoder():
    model = build_model(ENCODER_SYSTEM)
    sentences = [[1, 2, 3, 4, 5], [6, 7]]
    backbone = BackboneConfig(model="any", layers=(-1,))
    encoder = TextEncoder(
        EncoderMetadata(shape=ENCODER_CONFIG, backbone=backbone, backbone_revision="", feature_dim=WIDTH, attributes=())
    ).eval()
    assert isinstance(encoder, type(model.encoder))
    encoder.load_state_dict(model.encoder.state_dict())
    expected = compute_match_features(encoder([WORDS[sentence] for sentence in sentences]), FIRST_PAIR)
    assert_close(model.extract_features(build_batch(*sentences), FIRST_PAIR), expected)
