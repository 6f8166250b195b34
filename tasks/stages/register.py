"""Register each candidate, promote it to `@champion` if it passes the gate, and compare the mappers."""

from datetime import UTC, datetime
from importlib.metadata import version

from t2f_core.io.files import compute_digest, compute_file_digest, read_json
from t2f_tasks.common.checksums import compute_judges_digest, compute_weights_digest
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.champion import ChampionHistory
from t2f_tasks.registry.lineage import read_lineage
from t2f_tasks.registry.mapper_comparison import compare_mappers
from t2f_tasks.registry.outcome import RegistryOutcome
from t2f_tasks.registry.promotion import register_candidates
from t2f_tasks.tracking import store
from t2f_tasks.tracking.record import COMMIT_TAG, read_record
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

_DATA_PATHS = (paths.SPLIT, paths.LABELS, paths.CAPTIONS)  # the split holds a digest of each photo's pixels
_GENERATOR_LOG = paths.LOGS / "generator.json"


def run_stage(context: Context) -> None:
    mappers = context.params.train_mapper.names
    score_paths = {name: paths.EVALUATIONS / name / "scores.json" for name in mappers}
    inputs = {path.as_posix(): compute_file_digest(path) for path in _DATA_PATHS}
    held_out = {name: read_json(paths.get_held_out_path(name)) for name in mappers}
    lineages = {name: read_lineage(paths.MODELS / name) for name in mappers}
    with track_stage(context, ["gate"], list(score_paths.values()), held_out["flow"]["protocol"]) as run:
        run_tags = run.header["tags"]
        tags = {key: run_tags[key] for key in ("dataset", "seed", "profile", "synthetic")}
        tags["data_digest"] = compute_digest(inputs)
        tags["git_commit"] = run_tags[COMMIT_TAG]
        tags["judges"] = compute_judges_digest()
        tags["t2f_version"] = version("t2f")
        if _GENERATOR_LOG.exists():
            tags["generator_commit"] = read_record(_GENERATOR_LOG)["tags"][COMMIT_TAG]
        candidates = [
            Candidate(
                system=name,
                weights=compute_weights_digest(paths.MODELS / name),
                tags=tags | {"protocol": held_out[name]["protocol"], "data_md5": lineages[name].data_md5},
                inputs=inputs,
                params=context.params,
                scores=read_json(path),
                held_out=held_out[name],
                lineage=lineages[name],
            )
            for name, path in score_paths.items()
        ]
        for candidate in candidates:
            candidate.save()
        compare_mappers(context, candidates)
        results = register_candidates(run.client, candidates)
        history = ChampionHistory(run.client)
        # A retry resumes the same MLflow run, so its start time also precedes a promotion by a killed attempt.
        start_time = datetime.fromtimestamp(run.client.get_run(run.id).info.start_time // 1000, UTC)
        change = history.find_promotion({result.version: name for name, result in results.items()}, start_time)
        RegistryOutcome(
            model=store.MODEL_NAME, champion=history.champion_version, champion_change=change, candidates=results
        ).save()
