"""The paper profile on local files: a user's own unlabelled photos, cn-clip, an imported StyleGAN 1 and FaceNet."""

import json
import shutil
import sys
from unittest.mock import patch

import pandas as pd
import pytest
import torch

from t2f_core import TextToFace
from t2f_tasks.workspace.stage_table import list_stage_names
from tests.support import isolated_stages, tiny_clip
from tests.support.tiny_dino import save_tiny_dino
from tests.support.workspaces import TINY_PARAMS, run_command, set_params


def write_fid_weights(path):
    """Random weights in the layout of pytorch-fid's own file, scaled so that features neither vanish nor explode."""
    from pytorch_fid import inception

    with patch.object(inception, "load_state_dict_from_url"), patch.object(torch.nn.Module, "load_state_dict"):
        network = inception.fid_inception_v3()
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
    torch.save(network.state_dict(), path)


@pytest.fixture(scope="module")
def workspace(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    data = root / "照片"
    data.mkdir()
    rows = []
    for index, photo in enumerate(sorted((shared / "data/celeba/img_align_celeba").iterdir())[:30]):
        shutil.copyfile(photo, data / f"人{index}.JPG")
        rows += [(f"人{index}.JPG", f"第{index}个人{suffix}") for suffix in ("，短发", "在笑")]
    (data / "坏.jpg").write_bytes(b"not a photo")
    pd.DataFrame(rows, columns=["Image", "Caption"]).to_csv(data / "captions.csv", index=False, sep=";", encoding="gbk")

    workspace_root = root / "workspace"
    run_command("t2f", "init", workspace_root, "--profile", "paper", "--data", data, cwd=root)
    (workspace_root / "models").mkdir()
    tiny_clip.save_checkpoint(workspace_root / "models/clip.pt")
    write_fid_weights(workspace_root / "models/inception.pth")
    local_models = {
        "data.resolution": 64,
        "models.text_backbone.model": "models/clip.pt",
        "models.image_encoder": "models/clip.pt",
        "models.judge": save_tiny_dino(root / "dino"),
        "models.fid": "models/inception.pth",
        "models.face_embedder": str(shared / "checkpoints/facenet-casia.safetensors"),
        "generator.checkpoint": str(shared / "checkpoints/stylegan1-genforce-128.pth"),
    }
    set_params(workspace_root, TINY_PARAMS | local_models)
    run_command(
        sys.executable, "-P", isolated_stages.__file__, *list_stage_names(["paper", "flow"]), cwd=workspace_root
    )
    run_command("dvc", "commit", "--force", cwd=workspace_root)
    return workspace_root


def test_every_stage_runs_without_labels(workspace):
    metrics = json.loads((workspace / "reports/metrics.json").read_bytes())
    assert (metrics["data"]["照片"]["photos"], metrics["data"]["照片"]["broken"]) == (30, 1)
    scores = metrics["mappers"]["flow"]["test"]
    assert scores["fid6_64px_inception_fid"]["value"] > 0
    assert scores["face_rate_mtcnn"]["real"] == 1
    assert "fsd_facenet" in scores
    assert scores["adherence_captions"]["value"] is None
    assert "key_point_error" not in metrics["realism"]["rows"][0]  # the test generator generates no detectable faces


def test_model_loads_its_local_backbone_from_another_working_directory(workspace):
    assert TextToFace.load(workspace / "artifacts/train_mapper/flow").generate("短发")[0].size == (128, 128)


def test_replacing_a_model_file_makes_the_stages_that_load_it_stale(workspace):
    with (workspace / "models/inception.pth").open("ab") as file:
        file.write(b"\0")
    run_command("dvc", "repro", "code", cwd=workspace)
    status = json.loads(run_command("dvc", "status", "--json", cwd=workspace).stdout)
    assert set(status) == {"judges", "evaluate@paper", "evaluate@flow", "realism"}
