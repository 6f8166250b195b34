"""95% confidence intervals."""

from collections.abc import Callable

import torch
from scipy import stats
from torch import Tensor

Interval = tuple[float, float]
_QUANTILE = 0.975
_JACKKNIFE_GROUPS = 10


def compute_proportion_interval(successes: Tensor) -> Interval | None:
    """The Wilson interval of the share of true values in `successes` [N]; None if N is 0."""
    if not len(successes):
        return None
    low, high = stats.binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")
    return float(low), float(high)


def compute_mean_interval(values: Tensor) -> Interval | None:
    """The Student interval of the mean of `values` [N]; None if N is below 2."""
    if len(values) < 2:
        return None
    return _compute_t_interval(values.mean().item(), values.std().item() / len(values) ** 0.5, len(values))


def compute_paired_interval(hits: Tensor, other_hits: Tensor, trials: Tensor) -> Interval:
    """The interval of the share of `hits` minus the share of `other_hits` [N], in `trials` [N] per row.

    Rows are the sampling units. One win and one loss are added, as Bonett and Price (2012) do for paired
    proportions, so that a few equal rows do not give an interval of zero width.
    """
    mean_trials = trials.double().mean()[None]
    differences = torch.cat([hits.double() - other_hits.double(), mean_trials, -mean_trials])
    trials = torch.cat([trials.double(), mean_trials, mean_trials])
    gain = differences.sum() / trials.sum()
    residuals = (differences - gain * trials) / mean_trials
    return _compute_t_interval(gain.item(), residuals.std().item() / len(trials) ** 0.5, len(trials))


def compute_jackknife_interval(statistic: Callable[..., float], value: float, *samples: Tensor) -> Interval | None:
    """The interval around `value` = `statistic(*samples)`, from deleting each tenth of all samples' rows in turn.

    It covers reruns at the same sample sizes. A bootstrap would not: repeated rows inflate a Fréchet distance.
    None if a sample has under 3 rows.
    """
    group_count = min(_JACKKNIFE_GROUPS, *map(len, samples))
    if group_count < 3:
        return None
    groups = range(group_count)
    subsets = ([sample[torch.arange(len(sample)) % group_count != group] for sample in samples] for group in groups)
    replicates = torch.tensor([statistic(*subset) for subset in subsets], dtype=torch.float64)
    return _compute_t_interval(value, (replicates.var(correction=0) * (group_count - 1)).sqrt().item(), group_count)


def _compute_t_interval(value: float, standard_error: float, count: int) -> Interval:
    margin = float(stats.t.ppf(_QUANTILE, count - 1)) * standard_error
    return value - margin, value + margin
