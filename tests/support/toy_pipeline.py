"""A workspace with t2f's own `link` stage and a few shell stages, which record each start and its directory."""

import json
import shutil

import psutil
import yaml
from PIL import Image

from t2f_tasks.workspace.paths import TEMPLATES
from tests.support.paths import ROOT
from tests.support.workspaces import set_params

_SCRIPT = """\
set -e
echo "$1 $PWD" >> "$SIGNALS/ran"
if [ -e "$SIGNALS/train-$1" ]; then python -P training.py; fi
while [ -e "$SIGNALS/hold-$1" ]; do sleep 0.5; done
mkdir -p artifacts/logs reports
case $1 in
  code) ls .t2f/installed/files > artifacts/code.txt ;;
  draw) cp data/faces/face.png reports/face.png; cp log.json artifacts/logs/draw.json ;;
  count) mkdir artifacts/logs/count; echo $$ > artifacts/logs/count/pid ;;
  summary)
    if grep -q '^profile: bad' params.yaml; then t2f stage misspelt; fi
    t2f publish
    printf 'name,value\\npid,%s\\n' "$(cat artifacts/logs/count/pid)" > reports/summary.csv ;;
  study)
    python -c 'import mlflow; mlflow.set_experiment("t2f/pipeline"); mlflow.log_artifact("log.json")'
    cp data/faces/face.png reports/study.png ;;
esac
"""
_LOG = {
    "format": 1,
    "stage": "draw",
    "key": "0",
    "params": {},
    "inputs": {},
    "tags": {"protocol": "training"},
    "records": [{"seen": 1, "loss": 0.5}],
}


def define_stage(name, pool, deps, outs, **fields):
    return {"cmd": f"sh stage.sh {name}", "meta": {"pool": pool}, "deps": deps, "outs": outs, **fields}


STAGES = {
    "code": define_stage("code", "cpu", [".t2f/installed/anchor", ".t2f/installed/files"], ["artifacts/code.txt"]),
    "draw": define_stage(
        "draw", "gpu", ["artifacts/code.txt", "data"], ["reports/face.png", "artifacts/logs/draw.json"]
    ),
    "count": define_stage("count", "cpu", ["artifacts/code.txt"], ["artifacts/logs/count"]),
    "summary": define_stage("summary", "cpu", ["artifacts/logs"], ["reports/summary.csv"], params=["profile"]),
}
STUDY = {"study": define_stage("study", "gpu", [".t2f/installed/anchor", "data"], ["reports/study.png"], wdir="../..")}


def create_workspace(cluster, stages, study=None):
    """Create a workspace in `cluster` with `stages`, and with the stages in `study` as table3's."""
    root = cluster.root / "人脸 work"
    data = root / "data/faces"
    cluster.run_script(f"t2f init '{root.name}'")
    link = yaml.safe_load((TEMPLATES / "pipeline.yaml").read_bytes())["stages"]["link"]
    (root / "dvc.yaml").write_text(yaml.safe_dump({"stages": {"link": link, **stages}}))
    if study:
        (root / "studies/table3").mkdir(parents=True)
        (root / "studies/table3/dvc.yaml").write_text(yaml.safe_dump({"stages": study}))
    set_params(root, {"evaluate.test_prompts": "models/prompts.jsonl"})
    (root / "stage.sh").write_text(_SCRIPT)
    shutil.copy(ROOT / "tests/support/toy_training.py", root / "training.py")
    (root / "log.json").write_text(json.dumps(_LOG))
    (root / "tasks.py").write_text("raise RuntimeError('the user’s own module was imported')\n", encoding="utf-8")
    data.mkdir()
    Image.new("RGB", (8, 8), "red").save(data / "face.png")
    cluster.run_script("dvc add -q data/faces; git add -A; git commit -qm Toy", root)
    return root


def is_stage_process(process, name):
    try:
        return process.cmdline() == ["sh", "stage.sh", name]
    except psutil.NoSuchProcess:
        return False


def read_stage_starts(cluster):
    """The name and working directory of each stage that has started in `cluster`."""
    log_path = cluster.root / "ran"
    return [tuple(line.split(" ", 1)) for line in log_path.read_text().splitlines()] if log_path.exists() else []


def read_outputs(root):
    files = (path for name in ("artifacts", "reports") for path in (root / name).rglob("*") if path.is_file())
    return {path.relative_to(root): path.read_bytes() for path in files}
