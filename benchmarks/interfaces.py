"""Generating few and many faces through each interface. The web page's time is server-side only."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.inputs import Inputs
from benchmarks.timing import CommandJob, WorkerJob, build_row, run_benchmark
from t2f_core.metrics.free_form import PROMPTS_DIRECTORY, read_prompts

_CHAMPION = "models:/t2f@champion"
_SIZES = ((1, 8), (50, 4))  # (text count, faces per text)


def benchmark_interfaces(inputs: Inputs) -> Iterator[dict[str, Any]]:
    workspace = inputs.get_path("workspace")
    prompts = inputs.temporary_directory / "prompts.txt"
    for count, n in _SIZES:
        texts = read_prompts(PROMPTS_DIRECTORY / "validation.jsonl")["caption"].tolist()[:count]
        prompts.write_text("\n".join(texts), encoding="utf-8")
        options = "--prompts", prompts, "-n", n, "--out", inputs.temporary_directory / "faces"
        jobs = {
            "Command line, with start-up": CommandJob("t2f", "generate", *options),
            "Command line, @champion": CommandJob("t2f", "generate", *options, "--model", _CHAMPION, cwd=workspace),
            "Python": WorkerJob(_prepare_python_api, texts, n),
            "Registered model": WorkerJob(_prepare_registered_model, workspace, texts, n),
            "Page": WorkerJob(_prepare_web_page, texts, n),
        }
        run_benchmark(*jobs.values(), run_count=inputs.run_count or 2)
        yield from (build_row(f"{name}: {count} x {n} faces", job) for name, job in jobs.items())


def _prepare_python_api(texts: list[str], n: int) -> Callable[[], int]:
    from t2f_core import TextToFace

    model = TextToFace.load()
    return lambda: len(model.generate(texts, n))


def _prepare_registered_model(workspace: Path, texts: list[str], n: int) -> Callable[[], int]:
    import mlflow
    import pandas as pd

    from t2f_tasks.tracking import store

    os.chdir(workspace)
    store.connect_client()
    model = mlflow.pyfunc.load_model(_CHAMPION)
    return lambda: len(model.predict(pd.DataFrame({"text": texts}), params={"n": n}))


def _prepare_web_page(texts: list[str], n: int) -> Callable[[], int]:
    from t2f_core import TextToFace
    from t2f_flows.serve import view
    from t2f_flows.serve.form import Form

    model = TextToFace.load()
    return lambda: sum(len(view.render_result(model, Form(text, 0, 1, n))) for text in texts)
