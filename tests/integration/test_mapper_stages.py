"""The stages from `train_text` to `train_mapper`, in this process, on two attributes that mean colours define."""

import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest
import torch
from torch import nn

from t2f_core.attributes.labeller import Labeller
from t2f_core.data.captions import encode_attribute_labels
from t2f_core.data.parquet import read_table, write_table
from t2f_core.errors import InputError
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.locations import resolve_checkpoint_path
from t2f_core.mapper.base import Mapper, MapperTrainer, Sampler
from t2f_core.mapper.config import MapperConfig
from t2f_core.mapper.flow.trainer import FlowTrainer
from t2f_core.mapper.registry import MAPPERS, MapperSpec
from t2f_core.model import TextToFace
from t2f_core.pixels import to_float
from t2f_core.runtime.device import Runtime
from t2f_tasks.common import key_points
from t2f_tasks.runner import run_stage
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params
from tests.support.paths import ROOT
from tests.support.workspaces import set_params, use_tracking_store

CPU = Runtime.from_options("cpu", "fp32")
# The labeller's column order, which differs from the text encoder's alphabetical one.
ATTRIBUTES = ("Red", "Bright")
CHANNEL_WEIGHTS = torch.tensor([[1.0, 0, -1], [1, 1, 1]])
# The words are arbitrary tokens of the archived backbone's vocabulary.
LABELS = {"男金": (True, True), "男黑": (True, False), "女金": (False, True), "女黑": (False, False)}
PARAMS = {
    "runtime.threads": 1,
    "train_text.total_kimg": 1.6,
    "train_text.learning_rate": 0.03,
    "train_text.encoder.width": 16,
    "train_text.encoder.hidden": 8,
    "pair_latents.samples": 600,
    "pair_latents.per_caption": 8,
    "train_mapper.flow.total_kimg": 20,
    "train_mapper.flow.batch": 64,
    "train_mapper.flow.learning_rate": 0.01,
    "train_mapper.flow.width": 32,
}


def load_identity_resnet(model):
    """A ResNet whose layers are identities, so that the labeller's features are an image's mean colour."""
    layers = dict.fromkeys(("conv1", "bn1", "act1", "layer1", "layer2", "layer3"), nn.Identity())
    return SimpleNamespace(**layers, feature_info={3: {"num_chs": 3}}), ""


def save_colour_labeller(images):
    """Save a labeller whose logits have mean 0 and standard deviation 6 over `images`, and those logits."""
    labeller = Labeller("identity", ATTRIBUTES).requires_grad_(False)
    colours = labeller.extract_features(images)
    values = colours @ CHANNEL_WEIGHTS.T
    scale = 6 / values.std(dim=0)
    labeller.head.load_state_dict({"weight": CHANNEL_WEIGHTS * scale[:, None], "bias": -values.mean(dim=0) * scale})
    labeller.save(paths.LABELLER)
    save_weights(paths.IMAGE_FEATURES, "image features", {"features": colours, "logits": labeller(images)})
    return labeller


def replace_captions():
    captions = read_table(paths.CAPTIONS)
    captions["caption"] = np.resize(list(LABELS), len(captions))
    labels = (dict(zip(ATTRIBUTES, LABELS[text], strict=True)) for text in captions["caption"])
    captions["says"] = list(map(encode_attribute_labels, labels))
    write_table(captions, paths.CAPTIONS)


@pytest.fixture(scope="module")
def labeller(tmp_path_factory):
    """The colour labeller, with the working directory set to a workspace whose flow mapper has trained on it."""
    workspace_root = tmp_path_factory.mktemp("workspace")
    with tarfile.open(ROOT / "tests/fixtures/workspace-0.6.0.tar.xz") as archive:
        archive.extractall(workspace_root)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_tracking_store(workspace_root, monkeypatch)
        monkeypatch.setattr("t2f_core.attributes.labeller.load_resnet", load_identity_resnet)
        monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda threads: None)
        set_params(workspace_root, PARAMS)
        shutil.copyfile(resolve_checkpoint_path("demo", "generator"), paths.GENERATOR)
        replace_captions()
        labeller = save_colour_labeller(to_float(Context("encode_images", load_params()).photos[:], CPU.device))
        for stage in ("train_text", "pair_latents", "train_mapper@flow"):
            run_stage(stage)
        yield labeller


@pytest.fixture
def workspace(labeller):
    """The workspace's root. Its parameters and flow model are restored afterwards."""
    contents = {path: path.read_bytes() for path in [Path("params.yaml"), *(paths.MODELS / "flow").iterdir()]}
    yield Path.cwd()
    for path, content in contents.items():
        path.write_bytes(content)


def assert_outperforms_shuffled_captions(directory, labeller):
    faces = np.stack(TextToFace.load(directory, CPU).generate(list(LABELS), n=12))
    predicted = labeller(to_float(faces, CPU.device)) > 0
    expected = torch.tensor(list(LABELS.values())).repeat_interleave(12, dim=0)
    accuracy = (predicted == expected).float().mean(dim=0)
    shuffled_accuracy = (predicted[:, None] == expected).float().mean(dim=(0, 1))  # over all face-caption pairs
    assert (accuracy > shuffled_accuracy + 0.3).all(), (accuracy, shuffled_accuracy)


def test_flow_model_beats_shuffled_captions_on_each_attribute(labeller):
    assert_outperforms_shuffled_captions(paths.MODELS / "flow", labeller)


def test_sampling_keys_are_stored_without_retraining(workspace, monkeypatch):
    def reject_step(self, examples_seen, rng):
        raise AssertionError("train_step was called")

    path = paths.MODELS / "flow/mapper.safetensors"
    expected_weights, _ = load_weights(path, "mapper")
    changes = {"guidance": 3.5, "guidance_cap": None, "steps": 3, "spread": 0.1, "kept_attributes": ["Red"]}
    set_params(workspace, {f"train_mapper.flow.{key}": value for key, value in changes.items()})
    monkeypatch.setattr(FlowTrainer, "train_step", reject_step)
    run_stage("train_mapper@flow")
    weights, metadata = load_weights(path, "mapper")
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    assert {key: metadata["settings"][key] for key in changes} == changes
    assert TextToFace.load(path.parent, CPU).default_guidance == 3.5

    set_params(workspace, {"train_mapper.flow.condition_dropout": 0.3})
    with pytest.raises(AssertionError, match="train_step was called"):
        run_stage("train_mapper@flow")


def test_paper_mapper_trains_without_latent_pairs(workspace, monkeypatch):
    monkeypatch.setattr(paths, "PAIRS", workspace / "missing.safetensors")
    run_stage("train_mapper@paper")
    model = TextToFace.load(paths.MODELS / "paper", CPU)
    assert (model.mapper.dimensions.attributes, model.probe, model.default_guidance) == (2, None, None)


def test_key_point_finetuning_returns_copy_that_accepts_points(workspace, monkeypatch):
    def detect_from_pixels(detector, pixels):
        return torch.tensor(pixels[:, :10, 0, 0]) / 255

    monkeypatch.setattr(key_points, "detect_key_points", detect_from_pixels)
    set_params(workspace, {"realism.key_point_samples": 8})
    context = Context("realism", load_params())
    original = TextToFace.load(paths.MODELS / "flow", CPU)
    with track_stage(context, ["realism"], []) as run:
        model = key_points.finetune_with_key_points(context, run, original, None)
    assert (original.mapper.dimensions.points, model.mapper.dimensions.points) == (0, 10)
    sentence = torch.zeros(1, model.encoder.sentence_dim)
    assert not np.array_equal(model.draw(sentence, [0], points=torch.zeros(1, 10)), model.draw(sentence, [0]))


class OffsetConfig(MapperConfig):
    sampling_keys = ("strength",)
    kind: Literal["offset"] = "offset"
    strength: float


class OffsetMapper(Mapper):
    """A third mapper, which predicts an offset in W from the attribute scores."""

    def __init__(self, config, dimensions):
        super().__init__(config, dimensions)
        self.linear = nn.Linear(dimensions.attributes, dimensions.w)


class OffsetTrainer(MapperTrainer):
    def __init__(self, mapper, sentences, scores, pairs, runtime):
        super().__init__(mapper, runtime)
        self.scores = scores
        self.offsets = (pairs.latents - pairs.source_latents)[pairs.matches].mean(dim=1)
        self.optimizers = {"offset": torch.optim.Adam(self.parameters())}

    def train_step(self, examples_seen, rng):
        loss = (self.mapper.linear(self.scores) - self.offsets).square().mean()
        self.step_optimizer("offset", loss, self.mapper.config.learning_rate)
        return {"loss": loss}


class OffsetSampler(Sampler):
    def sample_latents(self, sentences, scores, noise, guidance, points=None):
        return self.generator.mapping(noise) + self.mapper.config.strength * self.mapper.linear(scores)


OFFSET_SPEC = MapperSpec(OffsetConfig, OffsetMapper, OffsetTrainer, OffsetSampler, uses_latent_pairs=True)
OFFSET_PARAMS = {"total_kimg": 0.1, "batch": 1, "learning_rate": 0.05, "strength": 2.0}


def test_registered_third_mapper_trains_saves_loads_and_generates(workspace, labeller, monkeypatch):
    monkeypatch.setitem(MAPPERS, "offset", OFFSET_SPEC)
    set_params(workspace, {"train_mapper.offset": OFFSET_PARAMS})
    run_stage("train_mapper@offset")
    model = TextToFace.load(paths.MODELS / "offset", CPU)
    assert model.mapper.config == OffsetConfig(**OFFSET_PARAMS)
    assert model.default_guidance is None
    assert_outperforms_shuffled_captions(paths.MODELS / "offset", labeller)


@pytest.mark.parametrize(
    ("name", "message"), [("offset", r"train_mapper\.offset\.strenght"), ("ofset", r"ofset: unknown mapper")]
)
def test_misspelt_mapper_or_key_is_input_error(workspace, monkeypatch, name, message):
    monkeypatch.setitem(MAPPERS, "offset", OFFSET_SPEC)
    set_params(workspace, {f"train_mapper.{name}": OFFSET_PARAMS | {"strenght": 1}})
    with pytest.raises(InputError, match=message):
        run_stage(f"train_mapper@{name}")


def test_train_text_stores_a_tagger_that_learns_and_that_fine_tuning_inherits(workspace, monkeypatch):
    markups = ["男[金]", "[金]女", "男黑", "黑女"] * 5
    monkeypatch.setattr("t2f_core.text.tagger_trainer.generate_tagger_texts", lambda count, rng: markups)
    original = paths.TEXT_ENCODER.read_bytes()
    tagger_config = {"total_kimg": 0.4, "batch": 8, "learning_rate": 0.01}
    set_params(workspace, {"train_text.total_kimg": 0, "train_text.tagger": tagger_config})
    run_stage("train_text")
    shutil.copyfile(paths.TEXT_ENCODER, "tagged.safetensors")
    set_params(workspace, {"train_text.checkpoint": "tagged.safetensors", "train_text.tagger": None})
    run_stage("train_text")
    shutil.copyfile(paths.TEXT_ENCODER, paths.MODELS / "flow/text.safetensors")
    paths.TEXT_ENCODER.write_bytes(original)
    model = TextToFace.load(paths.MODELS / "flow")
    assert [model.interpret(text).unsupported for text in ("男金", "金女", "男黑")] == [["金"], ["金"], []]
