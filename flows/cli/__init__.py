"""The `t2f` command line. Each command imports what it needs, so that `--help` and bad input answer at once."""

import gc
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from t2f_core.errors import InputError
from t2f_flows.cli import checkpoints, inference, pipeline, remote, results, studies, workspace
from t2f_flows.errors import StageError, write_error_record

_ERROR_PREFIX = "t2f: error: "
# `--help` lists the commands in this order.
_COMMANDS: dict[str, Callable[..., None]] = {
    "generate": inference.generate_faces,
    "serve": inference.serve_page,
    "init": workspace.init_workspace,
    "run": pipeline.run_pipeline,
    "study": studies.write_study_files,
    "export": studies.export_table,
    "rerun": studies.rerun_row,
    "tables": results.print_tables,
    "publish": results.publish_runs,
    "rollback": results.roll_back_model,
    "stage": pipeline.run_single_stage,
    "fid": inference.print_fid,
    "import-generator": checkpoints.import_generator,
    "stack": remote.start_stack,
    "deploy": remote.deploy_flows,
    "worker": remote.start_worker,
    "job": remote.run_job,
}

app = typer.Typer(
    help="Turn a Chinese description into faces.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name, _function in _COMMANDS.items():
    app.command(_name, hidden=_name == "job")(_function)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"t2f {version('t2f')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a command. `version` is handled by its callback."""


def _log_to_stderr() -> None:
    for package in ("t2f_core", "t2f_tasks", "t2f_flows"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False


def main() -> None:
    # Importing PyTorch creates a million long-lived objects, and frequent garbage collections would slow startup.
    gc.set_threshold(200_000)
    _log_to_stderr()
    try:
        app()
    except (InputError, FloatingPointError) as error:
        message = " ".join(str(error).split())
        if not write_error_record(message, is_input_error=True):
            print(_ERROR_PREFIX + message, file=sys.stderr)
        sys.exit(2)
    except StageError as error:
        sys.exit(f"{_ERROR_PREFIX}{error}")
    except Exception as error:
        write_error_record(f"{type(error).__name__}: {error}", is_input_error=False)
        if isinstance(error, OSError):  # a full disk or a lost mount is not a bug, so it gets no traceback
            sys.exit(f"t2f: {error}")
        raise
