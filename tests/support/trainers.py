"""Tiny, deterministic trainers of each kind, for any runtime."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from t2f_core.data.photos import PhotoDataset
from t2f_core.mapper.base import MapperDimensions
from t2f_core.mapper.flow.config import FlowConfig
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.mapper.flow.trainer import FlowTrainer
from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.mapper.paper.trainer import PaperTrainer
from t2f_core.pairing.pairs import LatentPairs
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.stylegan.config import GanConfig, GeneratorConfig
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.training.trainer import GanTrainer
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import run_training_loop
from t2f_core.training.sampling import TargetShareSampler

BATCH_SIZE = 8
ROW_COUNT = 12
TRAINING_OPTIONS = {"total_kimg": 0.04, "batch": BATCH_SIZE, "learning_rate": 0.002}
SIZES = MapperDimensions(sentence=6, attributes=2, z=8, w=8)
GAN_CONFIG = GanConfig(
    **TRAINING_OPTIONS,
    discriminator_channels=(8,),
    decay_from_kimg=0.01,
    r1_weight=1,
    r1_interval=2,
    average_half_life_kimg=1,
    augment_target=0.1,
    rare_share=0.3,
    rare_attributes=("Bald",),
)


def make_photos(size=8):
    return PhotoDataset(
        np.random.default_rng(0).integers(256, size=(ROW_COUNT, size, size, 3), dtype=np.uint8), np.arange(ROW_COUNT)
    )


def make_sampler():
    return TargetShareSampler(torch.eye(ROW_COUNT)[:, :1], [0.3])


def make_captions():
    rows = [(str(row), row, f"{hair}发的{person}") for row, hair in enumerate("黑金白" * 4) for person in "男女"]
    table = pd.DataFrame(rows, columns=["image_id", "photo", "caption"])
    splits = np.where(table["photo"] < 9, "train", "validation")
    return table.assign(source="tiny", author="source", split=splits, says='{"Bald": false}')


def make_generator(version=2, channels=(8, 8), **options):
    """A tiny generator whose noise strengths, which are initialised to zero, are non-zero."""
    network = Generator(
        GeneratorConfig(version=version, channels=channels, z_dim=8, hidden_dim=8, w_dim=8, mapping_layers=2, **options)
    )
    for layer in network.synthesis.layers:
        layer.noise.strength.data.fill_(0.5)
    return network


def make_stylegan_trainer(runtime, version=2):
    trainer = GanTrainer(make_generator(version), make_photos(), make_sampler(), GAN_CONFIG, runtime)
    trainer.augment.rate.fill_(0.5)
    return trainer


def make_feature_loss_trainer(runtime, **options):
    extractor = FeatureExtractor("pixels", "", lambda images: images[:, :, :2, 0].flatten(1), runtime)
    config = GAN_CONFIG.model_copy(update={"feature_weight": 2.0})
    return GanTrainer(make_generator(**options), make_photos(), make_sampler(), config, runtime, extractor)


def make_residual_trainer(runtime):
    """A GAN with a residual discriminator, whose feature loss starts at the third step."""
    extractor = FeatureExtractor("pixels", "", lambda images: images[:, :, :2, 0].flatten(1), runtime)
    overrides = {"discriminator_residual": True, "feature_weight": 2.0, "feature_from_kimg": 2 * BATCH_SIZE / 1000}
    network = make_generator(channels=(8, 8, 8), upsample="bilinear")
    return GanTrainer(
        network, make_photos(16), make_sampler(), GAN_CONFIG.model_copy(update=overrides), runtime, extractor
    )


def make_paper_trainer(runtime):
    weights = dict.fromkeys(("alpha", "beta", "gamma", "omega_a", "omega_b"), 1)
    mapper = PaperMapper(PaperConfig(**TRAINING_OPTIONS, width=8, discriminator_channels=(8,), **weights), SIZES)
    generator = make_generator(channels=(8, 8, 8)).eval().requires_grad_(False)
    return PaperTrainer(mapper, generator, torch.randn(ROW_COUNT, SIZES.sentence), make_photos(), runtime)


def make_flow_trainer(runtime):
    config = FlowConfig(
        **TRAINING_OPTIONS, width=8, blocks=1, condition_dropout=0.3, sentence_dropout=0.5, steps=2, guidance=1.5
    )
    points = torch.rand(16, 10)
    latents = torch.randn(16, SIZES.w)
    matches = torch.randint(16, (ROW_COUNT, 3))
    mapper = FlowMapper(config, SIZES).copy_with_key_points(points, config)
    sentences = torch.randn(ROW_COUNT, SIZES.sentence)
    attribute_scores = torch.randn(ROW_COUNT, SIZES.attributes).tanh()
    pairs = LatentPairs(caption_rows=torch.arange(ROW_COUNT), latents=latents, matches=matches, key_points=points)
    return FlowTrainer(mapper, sentences, attribute_scores, pairs, runtime)


def make_text_trainer(runtime):
    from t2f_core.pretrained.config import BackboneConfig
    from t2f_core.pretrained.text_backbone import TextFeatures
    from t2f_core.text.config import TextEncoderConfig, TextTrainingConfig
    from t2f_core.text.encoder import EncoderMetadata, TextEncoder
    from t2f_core.text.trainer import TextTrainer

    encoder_config = TextEncoderConfig(width=8, pool=2, prototypes=2, window=1, hidden=8, layers=2, dropout=0.1)
    weights = dict.fromkeys(("pair_weight", "contrastive_weight", "attribute_weight"), 1)
    config = TextTrainingConfig(
        **TRAINING_OPTIONS, checkpoint=None, encoder=encoder_config, token_dropout=0.1, free_form_share=0, **weights
    )
    backbone = BackboneConfig(model="tiny", layers=(-1,))
    metadata = EncoderMetadata(
        shape=encoder_config, backbone=backbone, backbone_revision="", feature_dim=6, attributes=("Bald",)
    )
    table = make_captions()
    features = {
        caption: TextFeatures(torch.randn(3 + row, 6).half(), torch.randn(6).half())
        for row, caption in enumerate(table["caption"].unique())
    }
    cache = SimpleNamespace(runtime=runtime, get_features=lambda texts: [features[text] for text in texts])
    return TextTrainer(TextEncoder(metadata), table, cache, torch.randn(ROW_COUNT, 6), config, runtime)


def make_labeller_trainer(runtime):
    from unittest import mock

    import timm

    from t2f_core.attributes import labeller

    resnet = timm.create_model("resnet18", num_classes=0, channels=(8, 8, 8, 8), layers=(1, 1, 1, 1))
    with mock.patch.object(labeller, "load_resnet", return_value=(resnet, "")):
        network = labeller.Labeller("tiny", ("Bald", "Smiling"))
    labels = torch.rand(ROW_COUNT, 2).round()
    labels[0, 0] = torch.nan
    return labeller.LabellerTrainer(network, make_photos(16), labels, TrainingConfig(**TRAINING_OPTIONS), runtime)


def make_mirrorgan_trainer(runtime):
    """MirrorGAN is the only baseline GAN that backpropagates through a frozen LSTM."""
    from t2f_core.baselines.images.batches import CaptionedPhotos, Vocabulary
    from t2f_core.baselines.images.captioner import Captioner
    from t2f_core.baselines.images.config import ConditionalGanConfig, DamsmConfig
    from t2f_core.baselines.images.damsm import Damsm
    from t2f_core.baselines.images.stacked import RECIPES, StackedGan

    data = CaptionedPhotos(make_photos(32), make_captions(), runtime.device)
    vocabulary = Vocabulary.from_texts(data.texts.tolist(), 8)
    config = DamsmConfig(**TRAINING_OPTIONS, embedding=8, hidden=4, channels=(4,), dropout=0.5, max_tokens=8)
    damsm = Damsm(config, vocabulary, 32)
    captioner = Captioner(len(vocabulary), damsm.dim, 8).requires_grad_(False)
    gan_config = ConditionalGanConfig(
        channels=(4,),
        discriminator_channels=(4,),
        batch=BATCH_SIZE,
        learning_rate=2e-4,
        discriminator_learning_rate=2e-4,
    )
    return StackedGan(RECIPES["MirrorGAN"], damsm.eval().requires_grad_(False), captioner, data, gan_config, runtime)


SPLITTABLE = {
    "stylegan1": lambda runtime: make_stylegan_trainer(runtime, 1),
    "stylegan2": make_stylegan_trainer,
    "taught": make_feature_loss_trainer,
    "paper": make_paper_trainer,
    "flow": make_flow_trainer,
}
ALL = SPLITTABLE | {
    "text": make_text_trainer,
    "labeller": make_labeller_trainer,
    "mirrorgan": make_mirrorgan_trainer,
    "residual": make_residual_trainer,
    "bilinear": lambda runtime: make_feature_loss_trainer(runtime, upsample="bilinear"),
}


def make_trainer(name, runtime, seed=0):
    torch.manual_seed(seed)
    return ALL[name](runtime)


def train_steps(trainer, steps, checkpoint_directory=None, **options):
    """Train until `steps` have been taken, and return the weights and a record per step."""
    config = TrainingConfig(**TRAINING_OPTIONS | {"total_kimg": max(0, steps * BATCH_SIZE - 1) / 1000})
    records = run_training_loop(
        trainer, config, 0, name="", log_every=BATCH_SIZE, checkpoint_directory=checkpoint_directory, **options
    )
    return {name: tensor.cpu().clone() for name, tensor in trainer.state_dict().items()}, records


def require_gpus(count):
    gpu_count = torch.cuda.device_count()
    return pytest.mark.skipif(
        gpu_count < count, reason=f"needs {count} CUDA GPU{'s' * (count > 1)}, and found {gpu_count}"
    )
