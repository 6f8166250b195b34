"""The surrogate from latents to image embeddings."""

import pytest
import torch
from sklearn.metrics import r2_score

from t2f_core.pairing.embedding_surrogate import EmbeddingSurrogate, fit_embedding_surrogate
from t2f_core.runtime.device import Runtime


def test_stored_surrogate_reaches_reported_r2_on_nonlinear_map(tmp_path):
    torch.manual_seed(0)
    latents = 5 + 3 * torch.randn(1500, 3)
    embeddings = 0.01 * (latents - 5).abs()
    surrogate, reported = fit_embedding_surrogate(
        latents[:500], embeddings[:500], "encoder", Runtime.from_options("cpu", "fp32"), 0
    )
    path = tmp_path / "surrogate.safetensors"
    surrogate.save(path, half=True)
    measured = r2_score(embeddings[500:], EmbeddingSurrogate.load(path)(latents[500:]))
    assert measured > 0.9
    assert reported == pytest.approx(measured, abs=0.05)
