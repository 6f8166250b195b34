"""The run record: the JSON output of a stage or table row, from which any MLflow store can rebuild its run."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from t2f_core.data.readers.text import read_text
from t2f_core.errors import InputError
from t2f_core.io.versions import check_format_version

FORMAT_VERSION = 1
COMMIT_TAG = "mlflow.source.git.commit"


class ParentRun(TypedDict):
    name: str
    tags: dict[str, str]


class RunHeader(TypedDict):
    """The fields that are known when a run starts."""

    stage: str
    key: str  # a digest of the parameters, inputs and code, which identifies the run in a store
    params: dict[str, str]
    inputs: dict[str, str]  # file digests by path
    tags: dict[str, str]
    experiment: NotRequired[str]  # default: t2f/pipeline
    name: NotRequired[str]  # default: `stage`
    parent: NotRequired[ParentRun]


class RunRecord(RunHeader):
    format: int
    records: list[dict[str, float]]  # the metrics of each step, with the step under `seen`


_ADAPTER = TypeAdapter(RunRecord)


def parse_record(text: str, path: Path) -> RunRecord:
    """Validate the JSON `text`, which was read from `path`. Raises InputError."""
    try:
        version = _ADAPTER.validate_json(text)["format"]
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: not a t2f run log ({': '.join([*map(str, first['loc']), first['msg']])})") from error
    check_format_version(path, "log", version, FORMAT_VERSION)
    return json.loads(text)  # the validated copy has floats in place of integers


def read_record(path: Path) -> RunRecord:
    return parse_record(read_text(path), path)
