"""Table 4: training photos, and the flow mapper's faces for their captions and key points, against one reference."""

import pandas as pd
from torch import Tensor

from t2f_core.io.files import write_json
from t2f_core.metrics.extractors import build_aligned_face_detector
from t2f_core.metrics.realism import build_realism_rows, generate_and_score
from t2f_core.model import TextToFace
from t2f_core.pretrained.inception import load_inception
from t2f_tasks.common.evaluation import build_image_sampler, compute_protocol_digest, load_held_out
from t2f_tasks.common.key_points import finetune_with_key_points, load_photo_key_points
from t2f_tasks.common.provenance import copy_model_provenance, load_model_provenance
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.tracking.stage_runs import select_params, track_stage
from t2f_tasks.tracking.table_rows import track_row
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

_SECTIONS = ["realism", "models.fid", "train_mapper.flow"]
_FLOW_MODEL = paths.MODELS / "flow"
_KEY_POINT_MODEL = paths.REALISM.parent / "model"


def run_stage(context: Context) -> None:
    params = context.params.realism
    inputs = [*sorted(_FLOW_MODEL.glob("*.safetensors")), paths.CAPTIONS, paths.LANDMARKS]
    reference = load_held_out(context, params.reference, load_model_provenance(_FLOW_MODEL))
    photo_count = len(reference.captions)
    inception = load_inception(context.params.models.fid, context.runtime)
    with track_stage(context, _SECTIONS, inputs, compute_protocol_digest(context, reference)) as run:
        captions = context.select_caption_per_photo("train")
        captions = captions.head(max((size for size in params.sizes if size <= len(captions)), default=0))
        real = generated = reference.features["inception"][:0]
        errors: dict[str, float | None] = {}
        if len(captions):
            photos = context.photos.select_rows(captions["photo"])
            real = inception.extract_cached(photos, paths.CACHE / "features")
            model, points = _prepare_model(context, run, captions)
            sampler = build_image_sampler(context, model)
            generated, errors = generate_and_score(sampler, inception, captions["caption"].tolist(), photos, points)
        rows = build_realism_rows(params.sizes, real, generated, reference.features["inception"])
        rows = [row | (errors if row["status"] == "measured" else dict.fromkeys(errors)) for row in rows]
        metadata = {"network": inception.name, "reference": params.reference, "reference_photos": photo_count}
        write_json(paths.REALISM, metadata | {"excluded_photos": reference.excluded_count, "rows": rows})

    digest = compute_protocol_digest(context, reference, bool(errors))
    protocol = f"{params.reference}{photo_count}_{context.params.data.resolution}px_{inception.name}_{digest}"
    for row in rows:
        tags = {"system": f"N={row['samples']}", "status": row["status"], "protocol": protocol}
        record_path = paths.REALISM.with_name(f"{row['samples']}.row.json")
        with track_row(context, "table4", record_path, select_params(context, _SECTIONS), inputs, **tags) as run:
            run.log_metrics({key: value for key, value in row.items() if key != "status"})


def _prepare_model(context: Context, run: TrackedRun, captions: pd.DataFrame) -> tuple[TextToFace, Tensor | None]:
    """The flow model fine-tuned on key points, and those of `captions`' photos; or else the flow model and None."""
    model = TextToFace.load(_FLOW_MODEL, context.runtime)
    detector = build_aligned_face_detector(context.params.data.resolution, context.runtime)
    finetuned = context.params.realism.key_point_samples and finetune_with_key_points(context, run, model, detector)
    if not finetuned:
        return model, None
    finetuned.save(_KEY_POINT_MODEL)
    copy_model_provenance(_FLOW_MODEL, _KEY_POINT_MODEL)
    points = load_photo_key_points(context, captions, detector)
    # Remove the constant offset between a landmark file's points and MTCNN's, on which the mapper was trained.
    return finetuned, points + (finetuned.mapper.get_buffer("points.mean").cpu() - points.nanmean(dim=0))
