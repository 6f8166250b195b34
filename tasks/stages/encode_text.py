"""Fill the cache of frozen text features, and write its manifest."""

import logging

from t2f_core.io.files import compute_digest, write_json
from t2f_tasks.common.text_features import open_text_cache
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)


def run_stage(context: Context) -> None:
    cache = open_text_cache(context)
    texts = context.captions["caption"].tolist()
    cache.fill(texts)
    keys = sorted(set(map(cache.compute_key, texts)))
    manifest = {"format": 1, "revision": cache.revision, "captions": len(keys), "digest": compute_digest(keys)}
    write_json(paths.TEXT_MANIFEST, manifest | context.params.models.text_backbone.model_dump())
    log.info("Encoded %d of %d distinct captions", cache.encoded_count, len(keys))
