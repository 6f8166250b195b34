"""Middleware that confines Gradio to serving the page's static files.

By default, Gradio accepts uploads, serves its cache directory, relays URLs, and stores a session for each visitor.
"""

import re

from starlette.datastructures import MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from t2f_flows.serve.endpoint import FACES_PATH

_STATIC_PATHS = re.compile(
    r"/(|config|theme\.css|manifest\.json|favicon\.ico|(assets|static|svelte)/.+|gradio_api/(info|app_id))"
)
# Gradio's own scripts are inline, and it evaluates its templates.
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


class AllowlistMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] != "http" or _is_allowed(scope["method"], scope["path"]):
            await self.app(scope, receive, send_with_policy)
        else:
            await PlainTextResponse("Not found", 404)(scope, receive, send)


def _is_allowed(method: str, path: str) -> bool:
    if method == "POST":
        return path == FACES_PATH
    return method in ("GET", "HEAD") and _STATIC_PATHS.fullmatch(path) is not None
