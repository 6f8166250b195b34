"""Link the installed code, and the local files that params.yaml names, into the workspace, where DVC can hash them."""

from t2f_core.io.files import write_atomically
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.model_files import find_model_files
from t2f_tasks.workspace.params import Params

_MODEL_LINKS = paths.INSTALLED / "files"


def run_stage(params: Params) -> None:
    """Link the model files of `params`. Only incorrect links are replaced, so it is safe while other stages run."""
    links = {paths.INSTALLED / name: directory for name, directory in paths.PACKAGES.items()}
    for slot, files in find_model_files(params).items():
        links |= {_MODEL_LINKS / f"{slot}-{file.name}": file for file in files}
    # The stage's DVC output. It is missing in a fresh clone and after uninstalling, so DVC then reruns the stage.
    links[paths.INSTALLED / "anchor"] = links[_MODEL_LINKS / "anchor"] = paths.PACKAGES["t2f_core"] / "errors.py"
    for link in set(_MODEL_LINKS.glob("[a-z]*")) - links.keys():
        link.unlink(missing_ok=True)
    for link, target in links.items():
        if not link.is_symlink() or link.readlink() != target:
            with write_atomically(link) as temporary_path:
                temporary_path.symlink_to(target)
