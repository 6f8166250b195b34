"""The stable names of the main metrics. A full name also states the sample count, resolution and network."""

import re
from collections.abc import Mapping

# By stable name, the pattern of the full name. A group captures the resolution.
_FULL_NAME_PATTERNS = {
    "fid": r"fid\d+k?_(\d+)px_.+",
    "fd": r"fd\d+k?_(\d+)px_.+",
    "precision": r"precision\d+k?_(\d+)px_.+",
    "recall": r"recall\d+k?_(\d+)px_.+",
    "fsd": r"fsd_.+",
    "fss": r"fss_(?!rescaled_).+",
    "r_precision": r"r_precision_top1of\d+",
    "adherence": r"adherence_captions",
    "adherence_free_form": r"adherence_free_form",
    "face_rate": r"face_rate_.+",
    "variety": r"variety_.+",
}


def select_main_metrics[T](values: Mapping[str, T], prefix: str = "") -> dict[str, T]:
    """The main metrics' `values`, by stable name. A key of `values` is `prefix` and a full name.

    Of a metric at several resolutions, the highest resolution is selected.
    """
    selected = {}
    for name, pattern in _FULL_NAME_PATTERNS.items():
        matches = [match for key in values if (match := re.fullmatch(prefix + pattern, key))]
        if matches:
            selected[prefix + name] = values[max(matches, key=lambda match: list(map(int, match.groups()))).string]
    return selected
