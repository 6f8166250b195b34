"""Train CDWE-BiLSTM, and score it on the pair task beside two baselines: always yes, and the frozen backbone."""

import logging

import pandas as pd
import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.files import write_json
from t2f_core.locations import resolve_checkpoint_path
from t2f_core.pretrained.backbone_digest import find_changed_files
from t2f_core.text.cache import FeatureCache
from t2f_core.text.encoder import EncoderMetadata, TextEncoder
from t2f_core.text.pairs import compute_pair_cosines, compute_pair_scores, find_best_threshold, select_evaluation_texts
from t2f_core.text.tagger import PhraseTagger
from t2f_core.text.tagger_trainer import TaggerTrainer
from t2f_core.text.trainer import TextTrainer
from t2f_core.training.config import TrainingConfig
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory
from t2f_tasks.common.provenance import (
    compute_identity_provenance,
    compute_training_provenance,
    find_training_overlap,
    load_checkpoint_provenance,
    save_provenance,
)
from t2f_tasks.common.text_features import build_encoder_metadata, load_photo_features, open_text_cache
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)


def run_stage(context: Context) -> None:
    config = context.params.train_text
    captions = context.captions
    cache = open_text_cache(context)
    inputs = [paths.CAPTIONS, paths.TEXT_MANIFEST, paths.IMAGE_FEATURES, paths.CODE / "files-text.txt"]
    with track_stage(context, ["train_text", "models.text_backbone"], inputs) as run:
        metadata = build_encoder_metadata(context, cache)
        images = load_photo_features(context)
        context.reset_seed()
        encoder = TextEncoder(metadata)
        tagger = None
        if config.checkpoint:
            pretrained_encoder = _load_compatible_encoder(config.checkpoint, metadata)
            encoder.copy_weights_from(pretrained_encoder)
            # A source's own captions may teach phrases that the checkpoint's tagger would report as unsupported.
            if not (context.training_captions["author"] == "source").any():
                tagger = pretrained_encoder.tagger
        trainer = TextTrainer(encoder, captions[captions["split"] != "test"], cache, images, config, context.runtime)
        train_in_stage(context, run, trainer, config, log_every=max(config.batch, len(context.training_captions)))
        if config.tagger:
            tagger = _train_tagger(context, run, cache, config.tagger)
        if tagger:
            encoder.set_tagger(tagger)
        provenance = load_checkpoint_provenance(config.checkpoint, "text")
        held_out = captions[(captions["source"] == context.params.data.main) & (captions["split"] != "train")]
        is_excluded = find_training_overlap(context, provenance, held_out)
        run.log_metrics({"excluded_captions": int(is_excluded.sum())})
        if is_excluded.any():
            log.info("%d held-out captions describe people that the checkpoint trained on.", is_excluded.sum())
        if config.total_kimg:
            provenance |= compute_training_provenance(context) | compute_identity_provenance(context.training_captions)
        save_provenance(provenance, paths.TEXT_ENCODER)
        encoder.save(paths.TEXT_ENCODER)

        validation, test = (held_out[~is_excluded & (held_out["split"] == split)] for split in ("validation", "test"))
        scores = trainer.score_pairs(test)
        rows = {}
        if scores and trainer.score_pairs(validation):
            cosines = _compute_backbone_cosines(cache, test)
            threshold = find_best_threshold(*_compute_backbone_cosines(cache, validation))
            rows = {
                "Always yes": compute_pair_scores(*cosines, threshold=-2),
                "Frozen backbone cosine": compute_pair_scores(*cosines, threshold),
                "CDWE-BiLSTM": {"acc": scores["acc"], "f1": scores["f1"]},
            }
            run.log_metrics({f"test_{name}": value for name, value in scores.items()})
        write_json(paths.TEXT_SCORES, {name: {k: round(v, 4) for k, v in row.items()} for name, row in rows.items()})


def _train_tagger(context: Context, run: TrackedRun, cache: FeatureCache, config: TrainingConfig) -> PhraseTagger:
    context.reset_seed()
    trainer = TaggerTrainer(cache, config, context.seed)
    directory = prepare_checkpoint_directory(context.stage, [run.header["key"]], part="tagger")
    train_in_stage(context, run, trainer, config, checkpoint_directory=directory)
    return trainer.tagger


def _load_compatible_encoder(checkpoint: str, expected: EncoderMetadata) -> TextEncoder:
    def get_architecture(metadata: EncoderMetadata) -> object:
        return metadata.backbone.layers, metadata.shape.model_dump(exclude={"dropout", "window"})

    encoder = TextEncoder.load(resolve_checkpoint_path(checkpoint, "text"))
    changed_files = find_changed_files(expected.backbone.model, encoder.config.backbone_revision)
    if changed_files or get_architecture(encoder.config) != get_architecture(expected):
        raise InputError(f"train_text.checkpoint: {checkpoint} has another backbone or shape; set it to null")
    return encoder


def _compute_backbone_cosines(cache: FeatureCache, captions: pd.DataFrame) -> tuple[Tensor, Tensor]:
    feature_lists = map(cache.get_features, select_evaluation_texts(captions))
    return compute_pair_cosines(*(torch.stack([text.sentence for text in texts]).float() for texts in feature_lists))
