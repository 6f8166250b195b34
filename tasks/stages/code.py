"""List, with digests, the code of each stage and the local files of each model slot.

A stage depends only on its own lists, so an edit or an upgrade makes stale only the stages that run the changed code.
"""

from t2f_core.io.files import compute_file_digest, write_text
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.code_digests import compute_code_digests
from t2f_tasks.workspace.model_files import find_model_files
from t2f_tasks.workspace.params import Params


def run_stage(params: Params) -> None:
    """Write the lists for the mappers and model files in `params`."""
    lists = compute_code_digests(params.train_mapper.names)
    for slot, files in find_model_files(params).items():
        lists[f"files-{slot}"] = {file.name: compute_file_digest(file) for file in files}
    for list_name, digests in lists.items():
        lines = "".join(f"{digest}  {name}\n" for name, digest in digests.items())
        write_text(paths.CODE / f"{list_name}.txt", lines or "none\n")
