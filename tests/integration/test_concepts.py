"""Concept labels, their stage, and the scores of a generator by concept."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

from t2f_core.attributes.concepts import Concept, check_requirements, compute_directions, label_concepts
from t2f_core.data.parquet import read_table
from t2f_core.data.photos import PhotoDataset
from t2f_core.errors import InputError
from t2f_core.metrics.concepts import score_concepts
from t2f_core.pixels import to_float
from t2f_core.pretrained.siglip import embed_prompts, load_siglip_extractor
from t2f_core.runtime.device import Runtime
from t2f_tasks.common.photo_sampling import build_sampler, load_sampling_labels
from t2f_tasks.stages import concepts as concepts_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import ConceptParams
from t2f_tasks.workspace.profiles import load_profile

CPU = Runtime.from_options("cpu", "fp32")
PIXELS = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)


def make_concept(**options):
    return Concept(prompts=["yes"], contrasts=["no"], **options)


@pytest.fixture(scope="module")
def siglip_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("siglip")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = ["<pad>", "<unk>", "red", "hair", "a", "freckles", "glasses"]
    config = transformers.SiglipConfig(
        text_config=sizes | {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 0, "projection_size": 16},
        vision_config=sizes | {"image_size": 32, "patch_size": 16},
    )
    torch.manual_seed(0)
    transformers.SiglipModel(config).save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(directory)
    return directory


@pytest.fixture
def make_context(tmp_path, monkeypatch, siglip_directory):
    """A factory of stub contexts, with 20 photos of which the first 4 have the label Eyeglasses."""

    def build_context(user_concepts=None, target_shares=None, enabled=True):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"concepts": user_concepts or {}}))
        params = load_profile("demo")
        concept_params = ConceptParams(model=str(siglip_directory), file="mine.yaml") if enabled else None
        training = params.generator.training.model_copy(update={"target_shares": target_shares or {}, "rare_share": 0})
        overrides = {
            "models": params.models.model_copy(update={"concepts": concept_params}),
            "generator": params.generator.model_copy(update={"training": training}),
        }
        return SimpleNamespace(
            params=params.model_copy(update=overrides),
            runtime=CPU,
            photos=PhotoDataset(PIXELS, np.arange(20)),
            split=pd.DataFrame({"source": "faces", "image_id": [f"{99 - row}.jpg" for row in range(20)]}),
            label_table=pd.DataFrame({"Eyeglasses": np.arange(20) < 4}, dtype="boolean"),
            training_rows=np.arange(20),
        )

    monkeypatch.chdir(tmp_path)
    return build_context


def test_embeddings_equal_those_of_the_whole_transformers_model(siglip_directory):
    token_ids = torch.tensor([[2, 3] + [0] * 62])
    expected = transformers.SiglipModel.from_pretrained(siglip_directory)(token_ids, to_float(PIXELS, CPU.device))
    torch.testing.assert_close(embed_prompts(str(siglip_directory), ["Red hair"]), expected.text_embeds)
    torch.testing.assert_close(load_siglip_extractor(str(siglip_directory), CPU)(PIXELS), expected.image_embeds)


def test_a_prompt_beyond_the_text_positions_is_rejected(siglip_directory):
    with pytest.raises(InputError, match="65 tokens"):
        embed_prompts(str(siglip_directory), ["a " * 65])


def test_a_direction_is_the_mean_prompt_minus_the_mean_contrast():
    vectors = {"a": [1.0, 0.0], "b": [0.0, 1.0], "c": [-1.0, 0.0]}
    concepts = {"X": Concept(prompts=["b", "a"], contrasts=["c"])}
    directions = compute_directions(concepts, lambda texts: torch.tensor([vectors[text] for text in texts]))
    assert directions.tolist() == [[1.5], [0.5]]


def test_dataset_labels_override_predictions_and_feed_requirements():
    concepts = {"Male": make_concept(), "Short": make_concept(threshold=0.5, requires={"Male": False})}
    scores = torch.tensor([[1.0, 0.9], [-1.0, 0.9], [1.0, 0.9], [-1.0, 0.4]])
    table = label_concepts(concepts, scores, pd.DataFrame({"Male": [False, True, None, None]}))
    male, short = (table[table["concept"] == name] for name in concepts)
    assert male["present"].tolist() == [False, True, True, False]
    assert male["labelled_by"].tolist() == ["dataset", "dataset", "model", "model"]
    assert short["present"].tolist() == [True, False, False, False]


def test_a_requirement_must_name_a_label_or_an_earlier_concept():
    concepts = {"Short": make_concept(requires={"Male": False}), "Male": make_concept()}
    check_requirements(concepts, ["Male"])
    with pytest.raises(InputError, match=r"concepts\.Short\.requires: Male"):
        check_requirements(concepts, [])


def test_the_stage_labels_a_custom_concept_and_the_sampler_meets_its_share(make_context, siglip_directory):
    prompts = embed_prompts(str(siglip_directory), ["freckles", "hair"])
    scores = load_siglip_extractor(str(siglip_directory), CPU)(PIXELS) @ (prompts[0] - prompts[1])
    threshold = scores.topk(4).values[2:].mean().item()
    freckles = {"prompts": ["freckles"], "contrasts": ["hair"], "threshold": threshold}
    context = make_context({"Freckles": freckles}, {"Freckles": 0.5})
    concepts_stage.run_stage(context)
    origins = read_table(paths.CONCEPT_LABELS).groupby("concept")["labelled_by"].agg(set)
    assert origins[["Freckles", "East_Asian", "Eyeglasses"]].tolist() == [{"model"}, {"model"}, {"dataset"}]
    labels = load_sampling_labels(context)
    assert labels["Eyeglasses"].tolist() == context.label_table["Eyeglasses"].tolist()
    sampler, _ = build_sampler(context, labels)
    assert sampler.probabilities[scores.topk(3).indices].sum() == pytest.approx(0.5)


def test_an_unknown_key_in_a_concept_file_is_reported(make_context):
    with pytest.raises(InputError, match=r"mine\.yaml: concepts\.Freckles\.prompt: unknown key"):
        concepts_stage.run_stage(make_context({"Freckles": {"prompt": ["freckles"], "contrasts": ["hair"]}}))


def test_a_target_share_without_a_label_is_rejected(make_context):
    context = make_context(target_shares={"East_Asian": 0.2}, enabled=False)
    concepts_stage.run_stage(context)
    assert read_table(paths.CONCEPT_LABELS).empty
    with pytest.raises(InputError, match=r"target_shares\.East_Asian.*models\.concepts"):
        load_sampling_labels(context)


def test_scores_detect_a_dropped_a_distorted_and_a_copied_concept():
    torch.manual_seed(0)

    def sample_features(counts):
        labels = torch.eye(4)[torch.arange(4).repeat_interleave(torch.tensor(counts))]
        return torch.cat([10 * labels, torch.zeros(len(labels), 12)], dim=1) + torch.randn(len(labels), 16), labels

    training, labels = sample_features([400] * 4)
    samples, _ = sample_features([100, 0, 100, 0])
    samples[100:, 8:] *= 6
    samples = torch.cat([samples, training[-200:]])
    names = ["good", "dropped", "distorted", "copied"]
    rows = score_concepts(names, labels, 1 + 4 * labels[:, 0], training, samples, sample_features([100] * 4)[0])
    overall, good, dropped, distorted, copied = json.loads(json.dumps(rows, allow_nan=False))
    assert (overall["sample_share"], good["draw_share"], good["sample_share"]) == (1, 0.625, 0.25)
    assert good["real_precision_low"] < good["sample_precision"] < good["real_precision_high"]
    assert (dropped["sample_share"], dropped["sample_precision"], dropped["real_share"]) == (0, None, 0.25)
    assert distorted["sample_precision_high"] < 0.1 < distorted["real_precision_low"]
    assert copied["sample_nearest_cosine_low"] > copied["real_nearest_cosine_high"]
