"""The page's ASGI application in-process, and the errors of `t2f serve` at startup."""

import asyncio
import gc
import io
import json
import re
import socket
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from fastapi.testclient import TestClient
from PIL import Image
from starlette.requests import Request

from t2f_core import TextToFace
from t2f_core.errors import InputError
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.model import PromptEncoding
from t2f_core.text.encoder import TextEncoder
from t2f_flows.cli.inference import serve_page
from t2f_flows.serve import endpoint, view
from t2f_flows.serve.form import Form
from t2f_flows.serve.page import create_app
from tests.support.serve import TIMEOUT_SECONDS, VALID_FIELDS, extract_pngs, request_faces


class NoiseModel:
    """A stub of TextToFace that returns random pixels, whose PNGs do not compress."""

    digest = "0123456789abcdef"
    default_guidance = 2.0
    encoder = SimpleNamespace(config=SimpleNamespace(attributes=()))
    generator = SimpleNamespace(config=SimpleNamespace(resolution=256))

    def __init__(self):
        self.drawn_seeds = []
        self.may_draw = threading.Event()
        self.may_draw.set()

    def interpret(self, text):
        return PromptEncoding(None, {}, None, [])

    def draw(self, sentence, seeds, guidance):
        self.drawn_seeds += seeds
        assert self.may_draw.wait(TIMEOUT_SECONDS)
        return np.random.default_rng(seeds).integers(256, size=(1, 256, 256, 3), dtype=np.uint8)


def test_downloads_that_differ_have_different_names():
    model = NoiseModel()

    def get_names(**fields):
        return re.findall(r'download="([^"]+)"', view.render_result(model, Form.parse(VALID_FIELDS | fields)))

    names = [*get_names(), *get_names(text="戴眼镜的男人"), *get_names(guidance=3), *get_names(seed=1)]
    model.digest = "fedcba9876543210"
    names += get_names()
    assert len(set(names)) == 10


def test_memory_does_not_grow_with_the_request_count():
    with TestClient(create_app(NoiseModel())) as client:

        def measure_after_visits(seeds):
            for seed in seeds:
                client.get("/").raise_for_status()
                request_faces(client, seed=seed).raise_for_status()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        reply_size = len(request_faces(client).content)
        client.get("/")
        tracemalloc.start()
        try:
            before = measure_after_visits(range(2))
            after = measure_after_visits(range(2, 12))
        finally:
            tracemalloc.stop()
    assert after - before < reply_size


def test_a_disconnect_cancels_a_draw_and_a_full_queue_refuses(monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_WAITING", 0)
    model = NoiseModel()
    faces = endpoint.FacesEndpoint(model, Form.parse(VALID_FIELDS))
    model.may_draw.clear()

    def start_request(**fields):
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": json.dumps(VALID_FIELDS | fields).encode()})
        return messages, asyncio.create_task(faces.handle_request(Request({"type": "http"}, messages.get)))

    async def run_requests():
        messages, abandoned = start_request(seed=10, n=16)
        while 10 not in model.drawn_seeds:
            await asyncio.sleep(0.01)
        messages.put_nowait({"type": "http.disconnect"})
        refused = await start_request(seed=30)[1]
        await asyncio.sleep(0.01)  # runs the callbacks that are ready
        model.may_draw.set()
        await abandoned
        accepted = await start_request(seed=40)[1]
        return refused.status_code, accepted.status_code

    with ThreadPoolExecutor(1) as pool:  # Playwright may be running an event loop in this thread
        assert pool.submit(asyncio.run, asyncio.wait_for(run_requests(), TIMEOUT_SECONDS)).result() == (503, 200)
    assert model.drawn_seeds == [0, 10, 40]


def test_a_model_without_labels_or_guidance_shows_both_limits():
    starter = TextToFace.load()
    settings = PaperConfig(**yaml.safe_load((STARTER_DIRECTORY / "params.yaml").read_bytes())["train_mapper"]["paper"])
    encoder = TextEncoder(starter.encoder.config.model_copy(update={"attributes": ()}))
    model = TextToFace(encoder, PaperMapper(settings, starter.mapper.dimensions), starter.generator, starter.runtime)
    client = TestClient(create_app(model))
    components = client.get("/config").json()["components"]
    parts = {component["props"].get("elem_id"): component["props"] for component in components}
    assert parts["guidance"]["interactive"] is False
    assert "without attribute labels" in parts["limits"]["value"]
    html = request_faces(client).text
    assert "Guidance" not in Image.open(io.BytesIO(extract_pngs(html)[0])).text
    assert "names no trait" not in html


def test_a_missing_gradio_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    with pytest.raises(InputError, match="`serve` extra"):
        serve_page(port=0)


def test_a_port_in_use_and_a_bad_model_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(InputError, match=r"--port \d+: .*in use"):
        serve_page(port=listener.getsockname()[1])
    with pytest.raises(InputError, match="not a t2f model directory"):
        serve_page(model=str(tmp_path), port=0)
