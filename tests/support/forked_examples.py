"""Run shell lines and Python blocks in order. `t2f` and Python run in forks, which saves importing MLflow for each.

Usage: `python -P forked_examples.py JSON`, where JSON is a list of [language, code]. A NUL follows each one's output.
"""

import json
import multiprocessing
import os
import shlex
import sys
from importlib import import_module

import pandas as pd

from t2f_flows.cli import main

PRELOADED_MODULES = (
    "t2f_tasks.registry.tables",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
)


def execute_example(language, code):
    if language == "python":
        pd.set_option("display.width", 200, "display.max_columns", None)
        exec(code, {})
    elif code.startswith("t2f "):
        sys.argv = shlex.split(code, comments=True)
        main()
    else:
        os.execvp("sh", ["sh", "-c", code])


def execute_examples(examples):
    for name in PRELOADED_MODULES:
        import_module(name)
    for language, code in examples:
        if code.startswith("export "):
            os.environ.update(assignment.split("=", 1) for assignment in shlex.split(code)[1:])
        else:
            process = multiprocessing.get_context("fork").Process(target=execute_example, args=(language, code))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"exit status {process.exitcode}: {code}")
        print(end="\0", flush=True)


if __name__ == "__main__":
    execute_examples(json.loads(sys.argv[1]))
