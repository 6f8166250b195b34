"""A finished run's tables and images, as Prefect artifacts."""

import base64
import csv
import io
import re
from pathlib import Path

from PIL import Image
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from t2f_core.io.files import read_json
from t2f_flows import qualify_name
from t2f_flows.dvc.graph import Graph
from t2f_tasks.workspace import paths

_MAX_IMAGE_SIZE = (1280, 1280)


def publish_artifacts(graph: Graph) -> None:
    """Attach the metrics, sample grids and study reports of the stages in `graph` to the current flow run."""
    if "report" in graph:
        _publish_metrics()
        _publish_registry()
    for stage_group, _, mapper in (address.partition("@") for address in graph):
        if stage_group == "evaluate":
            grid_path = paths.EVALUATIONS / mapper / "faces/grid.png"
            _publish_image(grid_path, f"faces-{mapper}", f"Faces by the {mapper} mapper")
    for path in (path for stage in graph.values() for path in stage.report_paths):
        name = path.relative_to(paths.REPORTS.absolute())
        key = re.sub(r"[^a-z0-9]+", "-", name.with_suffix("").as_posix().lower())
        if path.suffix == ".png":
            _publish_image(path, key, str(paths.REPORTS / name))
        elif path.suffix == ".csv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                create_table_artifact(
                    list(csv.DictReader(file)), key=qualify_name(key), description=str(paths.REPORTS / name)
                )


def _publish_metrics() -> None:
    rows = [
        {"system": name, **score, "metric": key}
        for name, splits in read_json(paths.REPORTS / "metrics.json")["mappers"].items()
        for key, score in splits["test"].items()
    ]
    create_table_artifact(rows, key=qualify_name("test-metrics"), description="Both mappers on the test photos")


def _publish_registry() -> None:
    registry = read_json(paths.REGISTRY)
    lines = [f"- {name}, version {row['version']}: {row['reason']}" for name, row in registry["candidates"].items()]
    champion = registry["champion"]
    heading = f"The champion is version {champion}." if champion else "No version has passed the gate."
    create_markdown_artifact("\n".join([heading, "", *lines]), key=qualify_name("registry"))


def _publish_image(path: Path, key: str, description: str) -> None:
    """The artifact embeds the image as a data URI, because a browser cannot read a worker's disk."""
    with Image.open(path) as file:
        image = file.convert("RGB")
    encoded = io.BytesIO()
    image.thumbnail(_MAX_IMAGE_SIZE)
    image.save(encoded, "JPEG", quality=90, subsampling=0)
    data_uri = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    create_image_artifact(data_uri, qualify_name(key), description)
