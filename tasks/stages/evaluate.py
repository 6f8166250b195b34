"""Score one model on the validation and test splits, and generate faces for the example prompts."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from PIL import Image

from t2f_core.gallery import write_faces
from t2f_core.io.files import compute_file_digest, write_json
from t2f_core.metrics.editing import EDITS_PATH, score_edits
from t2f_core.metrics.evaluation import EvaluationSplit, ReferenceSet
from t2f_core.metrics.free_form import PROMPTS_DIRECTORY, read_prompts
from t2f_core.metrics.measurement import SampleFeatures
from t2f_core.metrics.scores import flatten_score
from t2f_core.model import TextToFace
from t2f_core.runtime.device import Runtime
from t2f_tasks.common.evaluation import compute_protocol_digest, load_evaluator, load_held_out, load_image_sampler
from t2f_tasks.common.held_out_samples import save_samples
from t2f_tasks.common.provenance import load_model_provenance
from t2f_tasks.tracking.metric_names import select_main_metrics
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

_SPLITS: tuple[EvaluationSplit, ...] = ("validation", "test")
_FACES_PER_EXAMPLE = 8


def load_prompts(context: Context, split: EvaluationSplit) -> pd.DataFrame:
    """The free-form prompts of `split`: the packaged ones, or `evaluate.test_prompts` in `context`."""
    path = context.params.evaluate.test_prompts if split == "test" else None
    return read_prompts(Path(path).expanduser() if path else PROMPTS_DIRECTORY / f"{split}.jsonl")


def build_protocol_tag(context: Context, references: Mapping[EvaluationSplit, ReferenceSet]) -> str:
    """The protocol digest of both splits in `references`, with the prompts and sample counts of `context`."""
    validation_digest = compute_protocol_digest(context, references["validation"])
    prompts = [load_prompts(context, split).to_numpy().tolist() for split in _SPLITS]
    counts = context.params.evaluate.model_dump(include={"variety_faces", "faces_per_prompt"})
    settings = (context.params.data.resolution, prompts, compute_file_digest(EDITS_PATH), counts)
    return compute_protocol_digest(context, references["test"], validation_digest, *settings)


def run_stage(context: Context) -> None:
    params = context.params.evaluate
    model_directory = paths.MODELS / context.variant
    output_directory = paths.EVALUATIONS / context.variant
    provenance = load_model_provenance(model_directory)
    references = {split: load_held_out(context, split, provenance) for split in _SPLITS}
    protocol = build_protocol_tag(context, references)
    evaluator = load_evaluator(context)
    sampler = load_image_sampler(context, model_directory)
    inputs = [*sorted(model_directory.glob("*.safetensors")), *sorted(paths.JUDGES.glob("[a-z]*"))]
    sections = ["evaluate", "judges", "models", f"train_mapper.{context.variant}"]
    with track_stage(context, sections, inputs, protocol) as run:
        scores = {}
        counts = {}
        for split, reference in references.items():
            features = evaluator.extractors.extract_all_features(sampler(reference.captions["caption"].tolist()))
            samples = SampleFeatures(reference.photo_rows, features["inception"], features["dino"])
            save_samples(samples, context.variant, split)
            prompts = load_prompts(context, split)
            scores[split] = evaluator.score_features(features, sampler.resolution, reference)
            scores[split] |= evaluator.score_variety(sampler, reference, params.variety_faces)
            scores[split] |= evaluator.score_prompts(sampler, reference, prompts, params.faces_per_prompt)
            counts[split] = {"scored_photos": len(reference.captions), "excluded_photos": reference.excluded_count}
        scores["test"] |= score_edits(sampler, evaluator.extractors, evaluator.probe, params.variety_faces)
        held_out = {"format": 1, "protocol": protocol, "complete": provenance.is_complete, "sides": counts}
        write_json(paths.get_held_out_path(context.variant), held_out)
        write_json(output_directory / "scores.json", scores)
        for split in _SPLITS:
            run.log_metrics({f"{split}_{name}": count for name, count in counts[split].items()})
            named_scores = scores[split] | select_main_metrics(scores[split])
            run.log_metrics(*(flatten_score(f"{split}_{name}", score) for name, score in named_scores.items()))

        # fp32 gives the same faces as `t2f generate`.
        fp32_model = TextToFace.load(model_directory, Runtime.from_options(context.runtime.device.type, "fp32"))
        shutil.rmtree(output_directory / "faces", ignore_errors=True)
        grid_path = write_faces(fp32_model, params.examples, output_directory / "faces", _FACES_PER_EXAMPLE, seed=0)
        run.log_image(Image.open(grid_path), "examples.png")
