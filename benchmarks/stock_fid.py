"""pytorch-fid's command, on a SciPy whose `sqrtm` no longer has the `disp` argument that it passes."""

from types import SimpleNamespace
from typing import Any

import scipy.linalg
from pytorch_fid import fid_score


def _sqrtm(matrix: Any, disp: bool = True) -> Any:
    root = scipy.linalg.sqrtm(matrix)
    return root if disp else (root, None)


fid_score.linalg = SimpleNamespace(sqrtm=_sqrtm)

if __name__ == "__main__":
    fid_score.main()
