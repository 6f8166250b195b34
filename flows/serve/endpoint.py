"""The route that draws faces. It stores nothing for a visitor, whereas Gradio's events store each one's last reply."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from t2f_core.errors import InputError
from t2f_flows.serve import view
from t2f_flows.serve.form import Form

if TYPE_CHECKING:
    from t2f_core.model import TextToFace

FACES_PATH = "/faces"
MAX_WAITING = 100
_MAX_BODY_BYTES = 2**20
_CLIENT_CLOSED_REQUEST = 499


class FacesEndpoint:
    def __init__(self, model: TextToFace, default_form: Form) -> None:
        """Draw with `model`. Each new visitor asks for `default_form`, so its faces are drawn once, here."""
        self._model = model
        self._executor = ThreadPoolExecutor(max_workers=1)  # a tokenizer serves one thread at a time
        self._pending_count = 0
        self._default_form = default_form
        self._default_html = self._executor.submit(view.render_result, model, default_form).result()

    async def handle_request(self, request: Request) -> Response:
        """Answer `request`, whose body is a form as JSON, with the faces as HTML or with one line of plain text."""
        try:
            form = Form.parse(await _read_json(request))
            if form == self._default_form:
                return HTMLResponse(self._default_html)
            if self._pending_count > MAX_WAITING:
                return PlainTextResponse("Too many requests are waiting", 503)
            return HTMLResponse(await self._draw_faces(form, request))
        except InputError as error:
            return PlainTextResponse(str(error), 400)
        except ClientDisconnect:
            return Response(status_code=_CLIENT_CLOSED_REQUEST)

    async def _draw_faces(self, form: Form, request: Request) -> str:
        """Wait for the model's thread, which stops before the next face if the client disconnects."""
        cancelled = threading.Event()
        disconnect = asyncio.ensure_future(request.receive())  # after the body, the only message is a disconnect
        disconnect.add_done_callback(lambda _: cancelled.set())
        self._pending_count += 1
        try:
            return await asyncio.wrap_future(self._executor.submit(self._render_result, form, cancelled))
        finally:
            self._pending_count -= 1
            disconnect.cancel()

    def _render_result(self, form: Form, cancelled: threading.Event) -> str:
        def check_connection() -> None:
            if cancelled.is_set():
                raise ClientDisconnect

        return view.render_result(self._model, form, before_face=check_connection)


async def _read_json(request: Request) -> object:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise InputError("描述太长。 The description is too long.")
    try:
        return json.loads(body)
    except (RecursionError, ValueError) as error:
        raise InputError("请求不是 JSON。 The request is not JSON.") from error
