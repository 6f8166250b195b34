"""Progress bars that appear after 2 seconds, and update less often when stderr is not a terminal."""

import os
import sys
from collections.abc import Iterator

from tqdm import tqdm


def create_progress_bar(name: str, total: int, initial: int = 0) -> tqdm:
    """Return a bar labelled `name` that counts from `initial` to `total`."""
    return tqdm(
        desc=name,
        total=total,
        initial=initial,
        unit="",
        delay=2,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        maxinterval=60,
        # Under torchrun, only rank 0 shows a bar.
        disable=os.environ.get("RANK", "0") != "0" or bool(os.environ.get("TQDM_DISABLE")),
    )


def iterate_batch_slices(name: str, total: int, batch_size: int) -> Iterator[slice]:
    """Yield slices of `batch_size` that cover `range(total)`, under a progress bar labelled `name`."""
    with create_progress_bar(name, total) as bar:
        for start in range(0, total, batch_size):
            stop = min(start + batch_size, total)
            yield slice(start, stop)
            bar.update(stop - start)
