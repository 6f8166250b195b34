"""Registration of candidates in a store, each followed by the gate."""

import json
import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mlflow import MlflowClient

from t2f_core.errors import InputError
from t2f_core.metrics.measurement import SampleFeatures, measure_samples
from t2f_core.metrics.scorer import TextImageScorer
from t2f_tasks.common.checksums import compute_weights_digest
from t2f_tasks.common.evaluation import SCORER_PATH, TooFewPhotosError, load_held_out, load_probe
from t2f_tasks.common.held_out_samples import find_samples, generate_samples
from t2f_tasks.common.provenance import load_model_provenance
from t2f_tasks.registry import versions
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.champion import try_promote
from t2f_tasks.registry.gate import GateMetrics, check_baseline, compare_with_champion
from t2f_tasks.registry.outcome import CandidateOutcome, GateDecision
from t2f_tasks.tracking import store
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)

_OVERRIDE_HINT = "to replace it without the gate, use `t2f rollback VERSION`"


def register_candidates(client: MlflowClient, candidates: Sequence[Candidate]) -> dict[str, CandidateOutcome]:
    """Register and gate `candidates` in `client`'s store, best text score first. Returns the results by system."""
    metrics = {candidate.system: GateMetrics.from_scores(candidate.scores["validation"]) for candidate in candidates}

    def get_sort_key(candidate: Candidate) -> tuple[float, float, str]:
        return -metrics[candidate.system].text_score, metrics[candidate.system].fid, candidate.system

    results = {}
    with store.create_lock("registry"):
        for candidate in sorted(candidates, key=get_sort_key):
            version = int(versions.register_version(client, candidate).version)
            protocol = candidate.tags["protocol"]
            metrics_json = json.dumps(metrics[candidate.system])
            client.set_model_version_tag(store.MODEL_NAME, str(version), f"standing_{protocol}", metrics_json)
            # The protocol does not cover the contents of the judges' files. Changed judges permit a new check too.
            conditions = f"{protocol} {candidate.tags['judges']}"
            check = partial(check_candidate, candidate)
            decision = try_promote(client, version, conditions, candidate.params.gate, check)
            log.info("%s is version %d: %s", candidate.system, version, decision.reason)
            results[candidate.system] = CandidateOutcome(version=version, **decision._asdict())
    return results


def check_candidate(candidate: Candidate, champion_version: int | None) -> GateDecision:
    """Test `candidate` against its shuffled baseline, and then against `champion_version` of the current store."""
    candidate.verify_judges()
    context = Context("register", candidate.params)
    measure = partial(measure_samples, scorer=TextImageScorer.load(SCORER_PATH), probe=load_probe())
    provenance = load_model_provenance(candidate.model_directory)
    reference = load_held_out(context, "validation", provenance)
    samples = find_samples(candidate.weights, "validation")
    samples = samples or generate_samples(context, candidate.model_directory, reference)
    decision = check_baseline(measure(samples, reference), candidate.params.gate)
    if not decision.promoted:
        return decision
    if champion_version is None:
        return GateDecision(True, f"there was no champion; {decision.reason}")

    try:
        with tempfile.TemporaryDirectory() as temporary:
            directory = versions.download_model(f"models:/{store.MODEL_NAME}/{champion_version}", Path(temporary))
            champion_provenance = load_model_provenance(directory)
            reference = load_held_out(context, "validation", provenance | champion_provenance)
            champion_samples = _get_champion_samples(context, directory)
    except TooFewPhotosError as error:
        return GateDecision(False, f"cannot be compared with the champion: {error}; {_OVERRIDE_HINT}")
    except InputError as error:
        raise InputError(f"the champion cannot be rescored: {error}; {_OVERRIDE_HINT}") from error
    measurements = (measure(samples, reference), measure(champion_samples, reference))
    promoted, reason = compare_with_champion(*measurements, candidate.params.gate)
    if reference.excluded_count:
        reason += f"; {reference.excluded_count} more are left out, since one of the two trained on their people"
    if not champion_provenance.is_complete:
        reason += "; the champion has no full record of its training photos"
    return GateDecision(promoted, reason)


def _get_champion_samples(context: Context, directory: Path) -> SampleFeatures:
    samples = find_samples(compute_weights_digest(directory), "validation")
    if samples is None:
        log.info("Rescoring the champion")
        reference = load_held_out(context, "validation", load_model_provenance(directory))
        samples = generate_samples(context, directory, reference)
    return samples
