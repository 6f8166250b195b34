"""The paired comparison of a run's mappers on the test photos. Each pair is a run in the experiment `t2f/mappers`."""

import logging
from collections.abc import Sequence
from itertools import combinations

from t2f_core.metrics.comparison import compare_measurements
from t2f_core.metrics.evaluation import ReferenceSet
from t2f_core.metrics.measurement import Measurement, SampleFeatures, measure_samples
from t2f_core.metrics.scorer import TextImageScorer
from t2f_core.report.verdict import MapperComparison, format_verdict
from t2f_tasks.common.evaluation import SCORER_PATH, load_held_out, load_probe
from t2f_tasks.common.held_out_samples import find_samples, get_samples_path
from t2f_tasks.common.provenance import load_model_provenance
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.tracking.table_rows import track_row
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)


def compare_mappers(context: Context, candidates: Sequence[Candidate]) -> None:
    """Compare each of `candidates` with every earlier one as its baseline, in runs of `context`'s stage."""
    for baseline, candidate in combinations(candidates, 2):
        samples = find_samples(candidate.weights, "test")
        baseline_samples = find_samples(baseline.weights, "test")
        if samples is None or baseline_samples is None:
            message = "%s is not compared with %s: rerun `evaluate` to store their test samples."
            log.warning(message, candidate.system, baseline.system)
            continue
        provenance = load_model_provenance(candidate.model_directory) | load_model_provenance(baseline.model_directory)
        reference = load_held_out(context, "test", provenance)
        metrics = compare_measurements(_measure_text(samples, reference), _measure_text(baseline_samples, reference))
        winner = MapperComparison(candidate.system, baseline.system, metrics).winner
        log.info("%s, on test photos.", format_verdict(candidate.system, baseline.system, winner).en)
        tags = {
            "system": candidate.system,
            "baseline": baseline.system,
            "winner": winner,
            "weights": candidate.weights,
            "baseline_weights": baseline.weights,
            "protocol": candidate.tags["protocol"],
            "command": "t2f run",
        }
        inputs = [get_samples_path(each.system, "test") for each in (candidate, baseline)]
        record_path = paths.REGISTRY.with_name(f"{candidate.system}-{baseline.system}.row.json")
        with track_row(context, "mappers", record_path, {}, inputs, **tags) as run:
            run.log_metrics(metrics)


def _measure_text(samples: SampleFeatures, reference: ReferenceSet) -> list[Measurement]:
    """The measurements of `samples` on `reference`: adherence, if the probe covers the captions, and R-precision."""
    scorer = TextImageScorer.load(SCORER_PATH)
    main = measure_samples(samples, reference, scorer, load_probe())
    return [main] if main.text_metric == "r_precision" else [main, measure_samples(samples, reference, scorer, None)]
