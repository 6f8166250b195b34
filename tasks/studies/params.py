"""Reading a study's params.yaml."""

from t2f_core.config import BaseConfig
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import read_config


def load_study_params[P: BaseConfig](study: str, params_type: type[P]) -> P:
    """The `params_type` of `study`. The file's root key is the study's name, so DVC sees no clash with the pipeline."""
    return read_config(paths.STUDIES / study / "params.yaml", params_type, root_key=study)
