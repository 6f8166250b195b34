"""Samples which of a photo's labels a caption states."""

import random
from collections.abc import Mapping

from t2f_core.data.grammar.labels import ATTRIBUTES, AttributeLabel, parse_labels

_LABEL_COUNTS = (0,) + (1,) * 5 + (2,) * 7 + (3,) * 5 + (4,) * 3 + (5, 6)
_WEIGHTS = {
    label: weight
    for notation, weight in (
        ("glasses hat bald gray", 30.0),
        ("beard bangs fat mustache goatee blond pale", 10.0),
        ("smile black brown receding", 5.0),
        ("makeup lipstick wavy straight open sideburns chin stubble tie rosy", 2.5),
        ("-smile -glasses", 1.6),
        ("-beard -hat -bangs -makeup -open -fat", 0.7),
        ("-lipstick -bald -pale -mustache", 0.35),
    )
    for label in parse_labels(notation)
}
_ATTRIBUTE_WEIGHTS = [
    (name, _WEIGHTS.get((name, True), 1.3), _WEIGHTS.get((name, False), 0.13))
    for name in ATTRIBUTES
    if name not in ("Male", "Young")
]


def sample_labels(labels: Mapping[str, bool], rng: random.Random) -> list[AttributeLabel]:
    """Sample up to six of `labels` other than sex and age with `rng`, weighted by visual salience."""
    ranked = sorted(
        (rng.expovariate(present_weight if labels[name] else absent_weight), name)
        for name, present_weight, absent_weight in _ATTRIBUTE_WEIGHTS
        if name in labels
    )
    sampled = [(name, bool(labels[name])) for _, name in ranked[: rng.choice(_LABEL_COUNTS)]]
    rng.shuffle(sampled)
    return sampled
