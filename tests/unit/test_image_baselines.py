"""The distinguishing properties of each baseline GAN, and of DAMSM and the ablated encoders."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from t2f_core.baselines.images.ablation import build_ablated_encoder
from t2f_core.baselines.images.adversarial import generate_images
from t2f_core.baselines.images.batches import UNKNOWN_ID, CaptionedPhotos, TextEmbeddings, Vocabulary
from t2f_core.baselines.images.captioner import Captioner, CaptionerTrainer
from t2f_core.baselines.images.config import CaptionerConfig, ConditionalGanConfig, DamsmConfig
from t2f_core.baselines.images.damsm import Damsm, DamsmTrainer, compute_damsm_losses, compute_word_scores
from t2f_core.baselines.images.dfgan import UpBlock, compute_matching_aware_penalty
from t2f_core.baselines.images.fusion import ChannelAttention, WordAttention
from t2f_core.baselines.images.layers import UpConv
from t2f_core.baselines.images.plain import PlainGan
from t2f_core.baselines.images.registry import IMAGE_BASELINES
from t2f_core.data.photos import PhotoDataset
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.runtime.device import Runtime
from t2f_core.text.config import TextEncoderConfig
from t2f_core.text.encoder import EncoderMetadata
from t2f_core.training.loop import run_training_loop

CPU = Runtime(torch.device("cpu"), torch.float32)
GAN_CONFIG = ConditionalGanConfig(
    channels=(8,), discriminator_channels=(8,), batch=4, learning_rate=0.01, discriminator_learning_rate=0.01
)
COLOURS = {"红": (220, 30, 30), "很绿的脸": (30, 220, 30), "a blue face": (30, 30, 220), "灰色": (120, 120, 120)}
TEXTS = list(COLOURS)


def run_trainer(trainer, config, checkpoint_directory=None):
    run_training_loop(trainer, config, 0, name="", log_every=1000, checkpoint_directory=checkpoint_directory)


@pytest.fixture(scope="module")
def data():
    """Each photo has the colour that its caption names, plus noise."""
    colours = np.array(list(COLOURS.values()) * 8)[:, None, None]
    pixels = (colours + np.random.default_rng(0).integers(-20, 20, (32, 32, 32, 3))).astype(np.uint8)
    captions = pd.DataFrame({"source": "", "image_id": range(32), "photo": range(32), "caption": TEXTS * 8})
    return CaptionedPhotos(PhotoDataset(pixels, np.arange(32)), captions, CPU.device)


@pytest.fixture(scope="module")
def damsm(data, tmp_path_factory):
    torch.manual_seed(0)
    config = DamsmConfig(
        total_kimg=0.3, batch=8, learning_rate=0.02, embedding=8, hidden=6, channels=(8,), dropout=0.2, max_tokens=9
    )
    network = Damsm(config, Vocabulary.from_texts(data.texts, 9), 32)
    run_trainer(DamsmTrainer(network, data, torch.eye(4).repeat(8, 1), CPU), config)
    path = tmp_path_factory.mktemp("damsm") / "damsm.safetensors"
    network.save(path)
    return Damsm.load(path)


@pytest.fixture(scope="module")
def captioner(damsm, data, tmp_path_factory):
    config = CaptionerConfig(total_kimg=0.3, batch=8, learning_rate=0.05, hidden=8)
    trainer = CaptionerTrainer(damsm, data, config, CPU)
    run_trainer(trainer, config)
    path = tmp_path_factory.mktemp("captioner") / "captioner.safetensors"
    trainer.captioner.save(path)
    return Captioner.load(path)


@pytest.fixture
def gan_factory(damsm, captioner, data):
    def build_gan(key):
        torch.manual_seed(0)
        if key == "plain":
            return PlainGan(damsm.encode_texts, damsm.dim, data, GAN_CONFIG, CPU)
        return IMAGE_BASELINES[key].build_trainer(damsm, captioner, data, GAN_CONFIG, CPU)

    return build_gan


def run_generator(gan, text):
    noise = torch.randn(len(text.ids), gan.generator.noise_dim, generator=torch.Generator().manual_seed(0))
    return gan.generator(noise, text)


def compute_losses(gan, network_name):
    batch = gan.data.sample_batch(4, np.random.default_rng(1))
    text = gan.embed_texts(batch.texts)
    return getattr(gan, f"compute_{network_name}_losses")(batch, text, run_generator(gan, text))


def has_gradient(loss, network):
    gradients = torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def test_vocabulary_splits_chinese_into_characters_and_english_into_words():
    vocabulary = Vocabulary.from_texts(["黑髮 Man", "黑发，man", "once"], max_tokens=3)
    assert vocabulary.tokens == ["man", "发", "黑"]
    assert vocabulary(["黑发man黑", "。", "once"]).tolist() == [[4, 3, 2], [UNKNOWN_ID, 0, 0], [UNKNOWN_ID, 0, 0]]


def test_up_conv_equals_nearest_upsampling_then_convolution():
    conv = UpConv(3, 5, bias=True)
    x = torch.randn(2, 3, 4, 4)
    torch.testing.assert_close(conv(x), F.conv2d(F.interpolate(x, scale_factor=2), conv.weight, conv.bias, padding=1))


def test_damsm_word_scores_match_the_per_pair_definition():
    regions = torch.randn(3, 7, 5)
    words = torch.randn(3, 4, 5)
    ids = torch.tensor([[2, 2, 2, 2], [2, 0, 0, 0], [2, 2, 0, 0]])
    expected = torch.zeros(3, 3)
    for image, caption in np.ndindex(3, 3):
        unpadded = words[caption][ids[caption] > 0]
        attention = (4 * (unpadded @ regions[image].T).softmax(dim=0)).softmax(dim=1)
        expected[image, caption] = (5 * F.cosine_similarity(unpadded, attention @ regions[image])).logsumexp(dim=0)
    torch.testing.assert_close(compute_word_scores(regions, TextEmbeddings(words[:, 0], words, ids)), expected)


def test_damsm_learns_and_masks_duplicate_captions(damsm, data):
    batch = data.sample_batch(16, np.random.default_rng(5))
    expected_mask = [[a == b and i != j for j, b in enumerate(batch.texts)] for i, a in enumerate(batch.texts)]
    assert batch.false_negative_mask.tolist() == expected_mask
    embeddings = *damsm.encode_images(batch.images), damsm.encode_texts(batch.texts)
    masked = compute_damsm_losses(*embeddings, batch.false_negative_mask)
    unmasked = compute_damsm_losses(*embeddings, torch.zeros(16, 16, dtype=torch.bool))
    # With four distinct captions in 16 rows, 2 ln 4 is the lower bound if duplicates count as negatives.
    lower_bound = 2 * math.log(4)
    assert max(masked.values()) < 0.6 * lower_bound
    assert min(unmasked.values()) > 0.99 * lower_bound


def test_stackgan_outputs_three_resolutions_and_backpropagates_to_its_first_stage(gan_factory):
    gan = gan_factory("stackgan")
    assert [image.shape[-1] for image in run_generator(gan, gan.embed_texts(TEXTS)).images] == [8, 16, 32]
    assert has_gradient(compute_losses(gan, "generator")["loss_g2"], gan.generator.stem)


@pytest.mark.parametrize(
    ("attention_type", "size", "axis"), [(WordAttention, 16, 1), (ChannelAttention, 4, 2)], ids=["word", "channel"]
)
def test_attention_weights_sum_to_one_over_unpadded_words(attention_type, size, axis, damsm):
    # With one-hot words and an identity projection, the output along `axis` is the attention weights.
    text = damsm.encode_texts(TEXTS)._replace(words=torch.eye(4, 16).expand(4, 4, 16))
    attention = attention_type(size, 16)
    torch.nn.init.eye_(attention.project.weight)
    weights = attention(torch.randn(4, 16, 4, 4), text).flatten(2)
    torch.testing.assert_close(weights.sum(dim=axis), torch.ones(4, 16))
    assert (weights > 0).sum(dim=axis).tolist() == [[length] * 16 for length in (1, 4, 3, 2)]


@pytest.mark.parametrize("key", ["stackgan", "attngan", "mirrorgan", "controlgan"])
def test_word_embeddings_affect_only_stages_with_attention(gan_factory, key):
    gan = gan_factory(key)
    text = gan.embed_texts(TEXTS)
    before = run_generator(gan, text).images
    after = run_generator(gan, text._replace(words=text.words + torch.eye(4)[0, :, None])).images
    has_attention = key != "stackgan"
    assert [not torch.equal(a, b) for a, b in zip(before, after, strict=True)] == [False, has_attention, has_attention]


def test_mirrorgan_caption_loss_updates_the_generator_but_not_the_captioner(gan_factory, captioner):
    gan = gan_factory("mirrorgan")
    before = {name: weight.clone() for name, weight in captioner.state_dict().items()}
    assert gan.uses_captioner
    assert has_gradient(compute_losses(gan, "generator")["caption_loss"], gan.generator)
    gan.train_step(0, np.random.default_rng(0))
    torch.testing.assert_close(captioner.state_dict(), before, rtol=0, atol=0)


def test_captioner_loss_is_lower_for_matching_captions(damsm, captioner, data):
    batch = data.sample_batch(16, np.random.default_rng(2))
    _, image_vectors = damsm.encode_images(batch.images)
    ids = damsm.vocabulary(batch.texts)
    assert captioner(image_vectors, ids) < captioner(image_vectors, ids.roll(1, dims=0))


def test_controlgan_word_and_perceptual_losses_propagate_gradients(gan_factory):
    gan = gan_factory("controlgan")
    assert has_gradient(compute_losses(gan, "discriminator")["word_d2"], gan.stage_discriminators[2].downs)
    assert has_gradient(compute_losses(gan, "generator")["perceptual"], gan.generator)


@pytest.mark.parametrize(
    ("key", "extra_losses"),
    [
        ("stackgan", set()),
        ("attngan", {"word_loss", "sentence_loss"}),
        ("mirrorgan", {"caption_loss"}),
        ("controlgan", {"word_loss", "sentence_loss", "perceptual", "word_g0", "word_g1", "word_g2"}),
    ],
)
def test_each_stacked_gan_has_its_published_loss_terms(gan_factory, key, extra_losses):
    expected = {"kl", "loss_g0", "loss_g1", "loss_g2"} | extra_losses
    assert compute_losses(gan_factory(key), "generator").keys() == expected


def test_dfgan_penalty_matches_the_closed_form_for_a_linear_discriminator():
    images = torch.randn(3, 3, 2, 2, requires_grad=True)
    sentences = torch.randn(3, 4, requires_grad=True)
    weights = torch.randn(16) / 3
    scores = torch.cat([images.flatten(1), sentences], dim=1) @ weights
    torch.testing.assert_close(compute_matching_aware_penalty(scores, images, sentences), 2 * weights.norm() ** 6)


def test_dfgan_block_equals_the_published_operation_order():
    block = UpBlock(4, 3, 5)
    x = torch.randn(2, 4, 4, 4)
    condition = torch.randn(2, 5)
    for affine in block.affines:
        torch.nn.init.normal_(affine.weight)
    a, b, c, d = block.affines
    upsampled = F.interpolate(x, scale_factor=2)
    hidden = F.conv2d(b(a(upsampled, condition), condition), block.first.weight, block.first.bias, padding=1)
    expected = block.shortcut(upsampled) + block.second(d(c(hidden, condition), condition))
    torch.testing.assert_close(block(x, condition), expected)


def test_dfgan_output_depends_on_text_only_after_training(gan_factory):
    gan = gan_factory("dfgan")
    texts = gan.embed_texts(TEXTS), gan.embed_texts(TEXTS[::-1])
    assert torch.equal(*(run_generator(gan, text).images[0] for text in texts))
    run_trainer(gan, GAN_CONFIG.to_training_config(0.012))
    assert not torch.equal(*(run_generator(gan, text).images[0] for text in texts))


@pytest.mark.parametrize("key", [*IMAGE_BASELINES, "plain"])
def test_resuming_is_exact_and_images_are_independent_of_the_batch(gan_factory, key, tmp_path, monkeypatch):
    monkeypatch.setattr("t2f_core.baselines.images.adversarial._CALIBRATION_BATCH_COUNT", 2)
    images = []
    for name, budgets in (("uninterrupted", [0.012]), ("resumed", [0.004, 0.012])):
        for kimg in budgets:
            gan = gan_factory(key)
            run_trainer(gan, GAN_CONFIG.to_training_config(kimg), tmp_path / name)
        gan.calibrate_batch_norm()
        images.append(generate_images(gan.average, gan.embed_texts, CPU, TEXTS))
    assert np.array_equal(*images)
    last_image = generate_images(gan.average, gan.embed_texts, CPU, TEXTS[3:], seed=3)
    assert np.abs(last_image.astype(int) - images[0][3:]).max() <= 1


@pytest.mark.parametrize(("cdwe", "bilstm"), [(False, False), (True, False), (False, True), (True, True)])
def test_ablated_encoder_is_order_invariant_only_without_cdwe_and_bilstm(cdwe, bilstm):
    torch.manual_seed(0)
    config = TextEncoderConfig(width=8, pool=2, prototypes=4, window=1, hidden=3, layers=1, dropout=0)
    backbone = BackboneConfig(model="", layers=(0,))
    metadata = EncoderMetadata(shape=config, backbone=backbone, backbone_revision="", feature_dim=5, attributes=("a",))
    encoder = build_ablated_encoder(metadata, cdwe, bilstm)
    tokens = torch.randn(30, 5)
    vectors = encoder([tokens, tokens[torch.randperm(30)], tokens[:2]])
    assert torch.allclose(vectors[0], vectors[1], atol=1e-6) == (not cdwe and not bilstm)
    torch.testing.assert_close(vectors[2:], encoder([tokens[:2]]))
    assert encoder.compute_attribute_scores(vectors).shape == (3, 1)
