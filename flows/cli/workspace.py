"""The `init` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from t2f_core.errors import InputError

_BUNDLE_HELP = "A published table: take its parameters, and only its listed files out of --data."


class Profile(StrEnum):
    demo = "demo"
    small = "small"
    gpu = "gpu"
    paper = "paper"


def init_workspace(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    profile: Annotated[Profile | None, typer.Option(help="Default: demo.")] = None,
    data: Annotated[list[Path] | None, typer.Option(help="A data set to check, copy and version. Repeatable.")] = None,
    photos: Annotated[Path | None, typer.Option(help="The first data set's photos, if stored elsewhere.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the data's text, such as gbk. Default: detected.")] = None,
    bundle: Annotated[Path | None, typer.Option("--from", metavar="BUNDLE", help=_BUNDLE_HELP)] = None,
) -> None:
    """Create a workspace: git, DVC, the pipeline and its parameters."""
    from t2f_flows.dvc.repository import track_data
    from t2f_tasks.workspace.initialization import create_workspace

    if bundle:
        if profile or encoding:
            raise InputError(f"--{'profile' if profile else 'encoding'}: cannot be used with --from, which sets it")
        _init_from_bundle(directory, bundle, [*(data or []), *filter(None, [photos])])
        return
    profile = profile or Profile.demo
    if encoding and not data:
        raise InputError("--encoding: applies to --data, which was not given")
    create_workspace(directory, profile, data or [], photos, encoding, track_data=track_data)
    first_step = "" if data or profile == Profile.demo else "put a data set in data/faces, then "
    print(f"Made {directory}. In it, {first_step}type `t2f run` or `dvc repro`.")


def _init_from_bundle(directory: Path, bundle_directory: Path, data_paths: list[Path]) -> None:
    from t2f_flows.dvc.repository import track_data
    from t2f_tasks.studies.bundle import Bundle
    from t2f_tasks.studies.bundle_workspace import create_bundle_workspace

    bundle = Bundle.load(bundle_directory)
    create_bundle_workspace(directory, bundle, data_paths, track_data=track_data)
    print(f"Made {directory}. In it, type `t2f rerun ROW` for one row, or `t2f run {bundle.manifest.table}` for all.")
