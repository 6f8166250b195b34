"""Makes `dvc repro --dry` work before a stage's inputs exist. `t2f-dvc.pth` imports this in `dvc ... --dry` only.

DVC 3.68 hashes every dependency to query its run cache, even in a dry run, and fails on the first missing file.
"""

from typing import Any

from dvc.stage import cache

_can_hash_with_dvc = cache._can_hash


def _can_hash_stage(stage: Any) -> bool:
    try:
        return bool(_can_hash_with_dvc(stage))
    except FileNotFoundError:  # without its inputs, the stage has no key in the run cache
        return False


cache._can_hash = _can_hash_stage  # DVC has no plug-in interface
