"""The studies' templates, parameter validation and baseline registries, and the pair studies' sources and resuming."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from t2f_core.baselines.images.registry import IMAGE_BASELINES
from t2f_core.baselines.pairs.config import BaselineConfig, PairDataConfig, PairTrainingConfig
from t2f_core.baselines.pairs.data import PairDataset
from t2f_core.baselines.pairs.registry import PAIR_BASELINES
from t2f_core.data.config import SourceConfig
from t2f_core.data.ingest import ingest_sources
from t2f_core.errors import InputError
from t2f_core.text.normalise import is_chinese
from t2f_tasks.studies import figure4, pair_study, table1, table2, table3
from t2f_tasks.studies.files import write_study
from t2f_tasks.studies.pair_datasets import PairStudyParams, write_datasets
from t2f_tasks.studies.pair_sources import build_source_task
from t2f_tasks.studies.params import load_study_params
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params

DATA_CONFIG = PairDataConfig(images=200, captions_per_image=3, scored_pairs=200, width=8, max_tokens=6)
STUDIES = {
    "table1": (table1.STEPS, table1.Table1Params),
    "figure4": (figure4.STEPS, figure4.Figure4Params),
    "table2": (table2.STEPS, table2.Table2Params),
    "table3": (table3.STEPS, table3.Table3Params),
}


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda threads: None)
    shutil.copyfile(paths.TEMPLATES / "demo.yaml", "params.yaml")
    return load_params()


def ingest_into_workspace(params, sources, synthetic=None):
    ingest_sources(sources, 16, paths.INGEST, torch.device("cpu"), synthetic)
    return params.model_copy(update={"data": params.data.model_copy(update={"sources": sources})})


def ingest_synthetic_faces(params, count):
    labels = pd.DataFrame({"Male": [n % 2 == 0 for n in range(count)], "Smiling": True}, index=map(str, range(count)))
    faces = [np.full((16, 16, 3), n, dtype=np.uint8) for n in range(count)]
    return ingest_into_workspace(params, params.data.sources, {"synthetic": (faces, labels)})


@pytest.mark.parametrize("profile", ["demo", "small", "paper"])
@pytest.mark.parametrize("study", STUDIES)
def test_templates_are_valid_and_their_stages_cover_every_step_and_parameter(params, study, profile):
    steps, params_type = STUDIES[study]
    write_study(study, profile)
    entries = yaml.safe_load(Path(f"studies/{study}/dvc.yaml").read_bytes())["stages"].values()
    stages = [entry.get("do", entry) for entry in entries]
    assert {stage["cmd"].partition("/")[2].partition("@")[0] for stage in stages} == set(steps)
    groups = [group for stage in stages for group in stage.get("params", []) if isinstance(group, dict)]
    tracked_keys = {key for group in groups for key in group[f"studies/{study}/params.yaml"]}
    assert {f"{study}.{key}" for key, _ in load_study_params(study, params_type)} <= tracked_keys


def test_table1_has_a_stage_for_each_registered_baseline(params):
    write_study("table1", "demo")
    stages = yaml.safe_load(Path("studies/table1/dvc.yaml").read_bytes())["stages"]
    assert stages["baseline"]["foreach"] == list(PAIR_BASELINES)


@pytest.mark.parametrize(("profile", "column"), [("demo", 0), ("small", 0), ("paper", 1)])
def test_table2_parameters_are_the_registered_defaults(params, profile, column):
    write_study("table2", profile)
    gans = load_study_params("table2", table2.Table2Params).model_dump(mode="json")["gans"]
    assert list(gans) == list(IMAGE_BASELINES)
    for key, baseline in IMAGE_BASELINES.items():
        assert gans[key] == {name: values[column] for name, values in baseline.defaults.items()}


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("table1/pairs", "seeds: [0, 1]", "seeds: [1, 1]", "training.seeds"),
        ("table1/pairs", "learning_rates: [0.01]", "learning_rates: []", "training.learning_rates"),
        ("table1/pairs", "batch: 32", "batch: 33", "training.batch"),
        ("table1/pairs", "mlp:", "mpl:", "baselines.mpl"),
        ("figure4/pairs", "0.6]", "1.0]", "sweeps.dropout.2"),
        ("figure4/pairs", "datasets: null", "datasets: [coco]", "datasets: there is no source coco"),
        ("table2/damsm", "dfgan:", "dcgan:", "gans.dcgan.*unknown baseline; the baselines are stackgan"),
        ("table3/table", "text_kimg", "txt_kimg", "txt_kimg: unknown key$"),
    ],
)
def test_invalid_parameter_error_names_the_file_and_key(params, stage, old, new, message):
    study, step = stage.split("/")
    write_study(study, "demo")
    path = Path(f"studies/{study}/params.yaml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"^{path}: {study}.{message}"):
        STUDIES[study][0][step](Context(stage, params))


def test_labelled_faces_without_captions_are_paired_by_generated_captions(params):
    task = build_source_task("synthetic", ingest_synthetic_faces(params, 40), DATA_CONFIG)
    assert all(map(is_chinese, task.texts))
    assert [len(set(task.images[pairs[:, 0]])) for pairs in task.splits.values()] == [29, 3, 8]


@pytest.mark.parametrize(("datasets", "message"), [(None, "no source has pairs"), (["synthetic"], "too few pairs")])
def test_source_with_too_few_images_is_rejected(params, datasets, message):
    context = Context("table1/pairs", ingest_synthetic_faces(params, 5))
    with pytest.raises(InputError, match=rf"table1\.datasets: .*{message}"):
        write_datasets(context, "table1", PairStudyParams(datasets=datasets, pairs=DATA_CONFIG))


def test_msrp_keeps_its_published_split_and_label_counts(params, shared):
    params = ingest_into_workspace(params, {"msrp": SourceConfig(path=str(shared / "data/msrp"))})
    train, validation, test = build_source_task("msrp", params, DATA_CONFIG).splits.values()
    assert (len(train) + len(validation), len(test), test[:, 2].sum()) == (4076, 1725, 1147)


def test_restarted_stage_reuses_finished_fits(params, monkeypatch):
    fitted_rates = []

    def record_fit(factory, dataset, config, learning_rate, *args, **options):
        fitted_rates.append(learning_rate)
        return {"rate": learning_rate}

    monkeypatch.setattr(pair_study, "fit_pair_model", record_fit)
    context = Context("table1/baseline@ARC-I", params)
    config = BaselineConfig(maps=2, dimension_maps=1, hidden=1, mlp=1, bigram_buckets=0)
    training = PairTrainingConfig(total_kimg=1, batch=4, seeds=(0,))
    for rates in ([0.1], [0.1, 0.2]):
        evaluation = pair_study.PairEvaluation(context, PairDataset({}, {"digest": "any"}), training, "test")
        assert [evaluation.fit_model(PAIR_BASELINES["ARC-I"], config, rate, 0)["rate"] for rate in rates] == rates
    assert fitted_rates == [0.1, 0.2]
    # The checkpoint policy deletes this directory once DVC has cached the stage's outputs.
    assert len(list((paths.CHECKPOINTS / context.stage).glob("*/result.json"))) == 2
