"""Registration and download of model versions in MLflow's registry."""

import json
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
import pandas as pd
import yaml
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

import t2f_core
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, write_text
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.model_card import render_model_card
from t2f_tasks.tracking import store
from t2f_tasks.tracking.record import COMMIT_TAG
from t2f_tasks.tracking.runs import TrackedRun

_SIGNATURE = ModelSignature(
    Schema([ColSpec("string", "text")]),
    Schema([ColSpec("string", "text"), ColSpec("long", "seed"), ColSpec("string", "image")]),
    ParamSchema([ParamSpec("n", "long", 1), ParamSpec("seed", "long", 0), ParamSpec("guidance", "double", -1.0)]),
)
_REQUIREMENTS = "torch transformers tokenizers safetensors opencc pydantic pandas pyarrow pillow tqdm filelock"
_MAX_TEXT_LENGTH = 5000  # MLflow's limit for a description or a parameter value
_MODEL_DESCRIPTION = "Faces from Chinese descriptions. Load `@champion`."


def find_version(client: MlflowClient, candidate: Candidate) -> ModelVersion | None:
    """The earliest version in `client`'s store with the weights of `candidate`."""
    matches = client.search_model_versions(f"name = '{store.MODEL_NAME}' AND tags.weights = '{candidate.weights}'")
    return min(matches, key=lambda match: int(match.version), default=None)


@store.translate_errors()
def register_version(client: MlflowClient, candidate: Candidate) -> ModelVersion:
    """The version of `candidate` in `client`'s store, which is created unless its weights are already registered.

    The last step creates the version and all earlier steps are idempotent, so a kill leaves no partial version.
    """
    if existing := find_version(client, candidate):
        return existing
    candidate.verify_weights()
    tags = candidate.tags | {"system": candidate.system, "weights": candidate.weights}
    run = _open_run(candidate, tags)
    model = _log_model(run, candidate, tags)
    client.set_terminated(run.id)
    try:
        client.create_registered_model(store.MODEL_NAME, description=_MODEL_DESCRIPTION)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    tags |= {name: str(value) for name, value in candidate.metrics.items()}
    tags["lineage"] = candidate.lineage.model_dump_json()
    description = render_model_card(candidate)[:_MAX_TEXT_LENGTH]
    return client.create_model_version(
        store.MODEL_NAME, model.model_uri, run.id, tags, description=description, model_id=model.model_id
    )


def _open_run(candidate: Candidate, tags: dict[str, str]) -> TrackedRun:
    """Open the run that holds the parameters and scores of `candidate`'s version."""
    stage = f"register@{candidate.system}"
    tree = candidate.params.model_dump(mode="json")
    tree["data"]["sources"] = json.dumps(tree["data"]["sources"], ensure_ascii=False)  # a name may be an invalid key
    flat_params = pd.json_normalize(tree).astype(object).iloc[0]
    params = {key: str(value)[:_MAX_TEXT_LENGTH] for key, value in flat_params.items()}
    tags = tags | {"stage": stage, COMMIT_TAG: tags["git_commit"]}
    key = compute_digest(candidate.model_dump(mode="json"))
    return TrackedRun({"stage": stage, "key": key, "params": params, "inputs": candidate.inputs, "tags": tags})


def _log_model(run: TrackedRun, candidate: Candidate, tags: dict[str, str]) -> LoggedModel:
    client = run.client
    outputs = client.get_run(run.id).outputs
    existing = client.search_logged_models([run.experiment_id], f"tags.key = '{run.header['key']}'")
    model = next(iter(existing), None) or client.create_logged_model(
        run.experiment_id, candidate.system, run.id, tags | {"key": run.header["key"]}, run.header["params"]
    )
    if not (outputs and outputs.model_outputs):
        client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
    # MLflow deduplicates metrics with equal timestamps, so a fixed one makes this step idempotent.
    timestamp = model.creation_timestamp
    metrics = [Metric(name, value, timestamp, 0, model_id=model.model_id) for name, value in candidate.metrics.items()]
    client.log_batch(run.id, metrics)
    with tempfile.TemporaryDirectory() as temporary:
        metadata = Model(model.artifact_location, run.id, model_uuid=model.model_id, model_id=model.model_id)
        client.log_model_artifacts(model.model_id, str(_package_model(candidate, metadata, Path(temporary))))
    return client.finalize_logged_model(model.model_id, "READY")


def _package_model(candidate: Candidate, metadata: Model, temporary: Path) -> Path:
    from t2f_core.pretrained.hub import is_single_file

    needs_clip = is_single_file(candidate.params.models.text_backbone.model)
    packages = _REQUIREMENTS.split() + (["torchvision", "cn-clip"] if needs_clip else [])
    directory = temporary / "model"
    code_directory = temporary / "t2f_core"
    ignore = shutil.ignore_patterns("starter", "demo", "__pycache__")
    shutil.copytree(Path(t2f_core.__file__).parent, code_directory, ignore=ignore)
    mlflow.pyfunc.save_model(
        str(directory),
        python_model=str(Path(__file__).with_name("served_model.py")),
        artifacts={"model": str(candidate.model_directory)},
        code_paths=[str(code_directory)],
        mlflow_model=metadata,
        signature=_SIGNATURE,
        input_example=pd.DataFrame({"text": ["一位微笑的女性"]}),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in packages],
    )
    write_text(directory / "MODEL_CARD.md", render_model_card(candidate))
    params = candidate.params.model_dump(mode="json")
    write_text(directory / "params.yaml", yaml.safe_dump(params, allow_unicode=True, sort_keys=False))
    return directory


def download_model(uri: str, output_directory: Path) -> Path:
    """Download the model `uri` into `output_directory`, and return its weights' directory. No stored code runs."""
    store.require_store(uri)
    with store.translate_errors(uri):
        root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(output_directory)))
    mapper_path = min(root.glob("artifacts/**/mapper.safetensors"), default=None)
    if mapper_path is None:
        raise InputError(f"{uri}: not a t2f model")
    return mapper_path.parent
