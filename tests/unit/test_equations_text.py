"""Eq. 8 to 16: CLIP's objective, CDWE and the BiLSTM."""

import math

import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from t2f_core.pretrained.config import BackboneConfig
from t2f_core.text.bilstm import BiLstm
from t2f_core.text.cdwe import Cdwe, compute_context, compute_similarity, select_prototypes
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.contrastive import compute_contrastive_loss, compute_match_log_probabilities
from t2f_core.text.encoder import EncoderMetadata, TextEncoder


def assert_close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=actual.dtype), atol=1e-5, rtol=0)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def cdwe(seed):
    layer = Cdwe(width=12, pool=4, prototypes=3, radius=2)
    nn.init.normal_(layer.filter_bias, std=0.2)
    return layer


def test_eq8_probabilities():
    image = torch.tensor([[2.0, 0]])
    texts = torch.tensor([[5.0, 0], [3, 4], [0, 1]])
    powers = [math.exp(cosine / 0.5) for cosine in (1, 0.6, 0)]
    assert_close(compute_match_log_probabilities(image, texts, 0.5).exp(), [[power / sum(powers) for power in powers]])


def test_the_contrastive_loss_is_cross_entropy_in_both_directions():
    images, texts = torch.randn(2, 5, 7)
    logits = torch.tensor(1 - cdist(images, texts, "cosine")) / 0.2
    labels = torch.arange(5)
    expected = (F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)) / 2
    assert_close(compute_contrastive_loss(images, texts, 0.2), expected)


def test_eq9_convolution(cdwe):
    reference = nn.Conv1d(12, 12, kernel_size=1)
    reference.load_state_dict({"weight": cdwe.convolution.weight[..., None], "bias": cdwe.convolution.bias})
    words = torch.randn(2, 5, 12)
    assert_close(cdwe.convolve(words), reference(words.mT).relu().mT)


def test_eq10_eq11_pooling(cdwe):
    features = torch.tensor([[[1.0, 9, 2, 3, 0, 0, 0, 4, 7, 5, 6, 1], [8, 0, 0, 0, 1, 2, 6, 3, 0, 0, 0, 0]]])
    assert cdwe.max_pool(features).tolist() == [[[9, 4, 7], [8, 6, 0]]]


def test_deconvolution(cdwe):
    reference = nn.ConvTranspose2d(1, 3, kernel_size=(1, 4), stride=(1, 4))
    reference.load_state_dict({"weight": cdwe.filters[None, :, None], "bias": cdwe.filter_bias})
    pooled = torch.randn(2, 5, 3)
    assert_close(cdwe.deconvolve(pooled), reference(pooled[:, None]).transpose(1, 2))


def test_eq12_eq13_selection():
    prototypes = torch.randn(1, 2, 3, 4)
    selected = select_prototypes(prototypes, torch.tensor([[[0.1, 0.9, 0.8], [-0.2, -0.7, -0.1]]]))
    assert torch.equal(selected[0], torch.stack([prototypes[0, 0, 1], prototypes[0, 1, 2]]))


def test_the_selection_has_the_gradient_of_a_softmax():
    prototypes, similarities, upstream = torch.randn(1, 1, 3, 4), torch.randn(1, 1, 3), torch.randn(4)
    selected = select_prototypes(prototypes.requires_grad_(), similarities.requires_grad_())
    (selected @ upstream).sum().backward()
    soft = similarities.softmax(dim=2)
    gains = prototypes @ upstream
    assert_close(similarities.grad, soft * (gains - (soft * gains).sum()))
    assert_close(prototypes.grad, F.one_hot(similarities.argmax(dim=2), 3)[..., None] * upstream)


def test_unselected_prototypes_receive_gradients(cdwe):
    cdwe(torch.randn(1, 1, 12), torch.ones(1, 1, dtype=torch.bool)).square().sum().backward()
    assert (cdwe.filters.grad.abs().sum(dim=1) > 1e-6).all()


def test_eq14_context():
    words = torch.tensor([1.0, 2, 4, 8, 16, 32, 1000])[None, :, None]
    means = compute_context(words, torch.arange(7)[None] < 6, radius=2)
    assert_close(means[0, :6, 0], [7 / 3, 15 / 4, 31 / 5, 62 / 5, 60 / 4, 56 / 3])


def test_eq15_cosine():
    prototypes = torch.tensor([[[[6.0, 8], [4, -3], [-1, 0], [0, 0]]]])
    assert_close(compute_similarity(prototypes, torch.tensor([[[3.0, 4]]])), [[[1, 0, -0.6, 0]]])


def test_cdwe_equals_the_equations_applied_word_by_word(cdwe):
    words = torch.randn(7, 12)
    expected = []
    for i, word in enumerate(words):
        pooled = (cdwe.convolution.weight @ word + cdwe.convolution.bias).relu().view(3, 4).amax(dim=1)
        prototypes = [torch.kron(pooled, w) + b for w, b in zip(cdwe.filters, cdwe.filter_bias, strict=True)]
        context = words[max(0, i - 2) : i + 3].mean(dim=0)
        cosines = torch.stack([F.cosine_similarity(prototype, context, dim=0) for prototype in prototypes])
        expected.append(prototypes[cosines.argmax()])
    assert_close(cdwe(words[None], torch.ones(1, 7, dtype=torch.bool))[0], torch.stack(expected))


def test_eq16_gates():
    def compute_last_state(lstm, words):
        weight = torch.cat([lstm.weight_hh_l0, lstm.weight_ih_l0], dim=1)
        h = c = torch.zeros(3)
        for x in words:
            i, f, g, o = (weight @ torch.cat([h, x]) + lstm.bias_ih_l0 + lstm.bias_hh_l0).chunk(4)
            c = i.sigmoid() * g.tanh() + f.sigmoid() * c
            h = o.sigmoid() * c.tanh()
        return h

    bilstm = BiLstm(4, 3, layers=1, dropout=0)
    words = torch.randn(5, 4)
    expected = torch.cat(
        [compute_last_state(bilstm.forwards[0], words), compute_last_state(bilstm.backwards[0], words.flip(0))]
    )
    assert_close(bilstm(words[None], torch.tensor([5]))[0], expected)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_bilstm_equals_a_packed_bidirectional_lstm(layers):
    bilstm = BiLstm(4, 3, layers, dropout=0.4).eval()
    reference = nn.LSTM(4, 3, layers, bidirectional=True)
    reference.load_state_dict(
        {
            name.replace("l0", f"l{layer}{suffix}"): tensor
            for suffix, direction in (("", bilstm.forwards), ("_reverse", bilstm.backwards))
            for layer, lstm in enumerate(direction)
            for name, tensor in lstm.state_dict().items()
        }
    )
    words = torch.randn(4, 6, 4)
    lengths = torch.tensor([3, 6, 1, 5])
    _, (last, _) = reference(pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False))
    assert_close(bilstm(words, lengths), torch.cat([last[-2], last[-1]], dim=1))


def test_sentence_vector_is_independent_of_padding_and_batch():
    shape = TextEncoderConfig(width=12, pool=4, prototypes=3, window=2, hidden=128, layers=2, dropout=0.4)
    backbone = BackboneConfig(model="none", layers=(-1,))
    config = EncoderMetadata(shape=shape, backbone=backbone, backbone_revision="", feature_dim=6, attributes=())
    encoder = TextEncoder(config).eval().requires_grad_(False)
    texts = [torch.randn(1 + 7 * index % 11, 6).half() for index in range(35)]  # more than one chunk
    batched = encoder(texts)
    assert batched.shape == (35, 256)
    assert_close(batched, torch.cat([encoder([text]) for text in texts]))
    padded = pad_sequence(texts, batch_first=True, padding_value=9).float()
    assert_close(batched, encoder.encode_padded(padded, torch.tensor([len(text) for text in texts])))


def test_copying_weights_maps_head_rows_by_attribute_name():
    shape = TextEncoderConfig(width=4, pool=2, prototypes=2, window=1, hidden=4, layers=1, dropout=0)
    metadata = {"shape": shape, "backbone": BackboneConfig(model="none", layers=(-1,)), "backbone_revision": ""}
    source, target = (
        TextEncoder(EncoderMetadata(**metadata, feature_dim=6, attributes=attributes))
        for attributes in (("Bald", "Male"), ("Male", "Young", "Bald"))
    )
    target.copy_weights_from(source)
    tokens = [torch.randn(3, 6)]
    assert_close(
        target.compute_attribute_logits(target(tokens))[:, [2, 0]], source.compute_attribute_logits(source(tokens))
    )
