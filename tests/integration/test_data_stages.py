"""The split and caption stages, and `t2f init --data`."""

import json
import logging
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from t2f_core.data.captions import build_attribute_labels
from t2f_core.data.ingest import ingest_sources
from t2f_core.data.parquet import read_table, write_table
from t2f_core.data.sources import open_source
from t2f_core.errors import InputError
from t2f_flows.cli import app
from t2f_tasks.stages import caption as caption_stage
from t2f_tasks.stages import split as split_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.initialization import create_workspace
from t2f_tasks.workspace.params import Params, load_params
from tests.support.datasets import JPEG, build_identity_table, encode_jpeg, write_files
from tests.support.paths import ROOT

CPU = torch.device("cpu")


PARAMS_PATH = ROOT / "params.yaml"


@pytest.mark.parametrize("has_fingerprints", [True, False])
def test_the_split_stage_logs_sizes_and_warns_of_swapped_lists(tmp_path, monkeypatch, caplog, has_fingerprints):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)
    files = {f"images/{index}.jpg": encode_jpeg(Image.fromarray(image), 90) for index, image in enumerate(noise)}
    files |= {"train/filenames.pickle": pickle.dumps(list(range(20))), "text/0.txt": "one"}
    write_files(tmp_path / "data/hq", files | {"test/filenames.pickle": pickle.dumps(list(range(20, 50)))})
    values = load_params(PARAMS_PATH).model_dump()
    values["data"] |= {"main": "hq", "sources": {"hq": {"path": "data/hq", "split": "published"}}}
    params = Params.model_validate(values)
    ingest_sources(params.data.sources, 16, paths.INGEST, CPU)
    if not has_fingerprints:  # as version 0.6 wrote it
        write_table(read_table(paths.PHOTOS).iloc[:, :6], paths.PHOTOS)
    monkeypatch.setattr(logging.getLogger("t2f_core"), "propagate", True)  # the command line disables it
    with caplog.at_level(logging.INFO):
        split_stage.run_stage(SimpleNamespace(params=params))
    assert "hq: train 18, validation 2, test 30" in caplog.text and "is larger than train" in caplog.text
    assert json.loads(split_stage.SIZES_PATH.read_bytes()) == {"hq": {"train": 18, "validation": 2, "test": 30}}


def test_init_prints_the_report_skips_a_broken_link_and_stores_the_encoding(tmp_path, monkeypatch):
    directory = write_files(tmp_path / "set", {"a.jpg": JPEG, "a.txt": "女士".encode("gbk")})
    (directory / "notes.md").symlink_to("../moved/notes.md")
    with pytest.raises(InputError, match=r"a\.txt: .*--encoding"):
        create_workspace(tmp_path / "workspace", "small", [directory])
    arguments = ["init", str(tmp_path / "workspace"), "--profile", "gpu", "--data", str(directory), "--encoding", "gbk"]
    lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
    assert lines[:2] == ["set: layout own, photos 1, captions 1", "  encoding: gbk (1 file)"]
    assert lines[-2] == "  left out, broken links (1): notes.md"
    monkeypatch.chdir(tmp_path / "workspace")
    with open_source("set", load_params().data.sources["set"]) as source:
        assert [caption[:2] for caption in source.captions] == [("a.jpg", "女士")]


def test_the_caption_stage_follows_each_sources_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"a": "both", "b": "source", "c": "grammar"}
    values = load_params(PARAMS_PATH).model_dump()
    sources = {name: {"path": f"data/{name}", "captions": setting} for name, setting in settings.items()}
    values["data"] |= {"main": "a", "sources": sources}
    values["caption"] |= {"per_photo": 2, "free_form": False}
    photos = pd.concat([build_identity_table([1] * 6, name) for name in settings], ignore_index=True)
    photos["split"] = ["train", "validation", "test"] * 6
    write_table(photos[["source", "image_id", "identity", "published"]].assign(caption="男人"), paths.SOURCE_CAPTIONS)
    labels = pd.DataFrame({"Male": photos["source"] == "a"})
    caption_stage.run_stage(SimpleNamespace(params=Params.model_validate(values), split=photos, label_table=labels))
    captions = read_table(paths.CAPTIONS)
    expected = {("a", "grammar"): 12, ("a", "source"): 6, ("b", "source"): 6, ("c", "grammar"): 12}
    assert captions.groupby(["source", "author"]).size().to_dict() == expected
    assert captions["split"].tolist() == photos["split"][captions["photo"]].tolist()
    stated_sexes = build_attribute_labels(captions[captions["source"] == "c"], ["Male"])
    assert stated_sexes.min() == -1 and stated_sexes.max() <= 0
