"""`t2f serve`: the web page. Cheap checks run before Gradio and the model are loaded."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING

from t2f_core.errors import InputError

if TYPE_CHECKING:
    from t2f_core.model import TextToFace

log = logging.getLogger(__name__)

os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")


def run_server(load_model: Callable[[], TextToFace], host: str, port: int) -> None:
    """Serve the model that `load_model` returns on `host` and `port`, until interrupted."""
    if find_spec("gradio") is None:
        raise InputError("the page needs Gradio, which is the `serve` extra: pip install 'gradio>=6,<7'")
    with _open_listener(host, port) as listener, suppress(KeyboardInterrupt):
        model = load_model()

        import uvicorn

        from t2f_flows.serve.page import create_app

        config = uvicorn.Config(create_app(model), log_level="warning", ws="none", timeout_graceful_shutdown=5)
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            log.warning("The page has no login: anyone who can reach port %d can use it.", port)
        url_host = f"[{address}]" if ":" in address else address
        print(f"Serving on http://{url_host}:{port} (Ctrl+C stops it)", flush=True)
        uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    if not host:  # an empty host would bind every interface
        raise InputError("--host: is empty")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        raise InputError(f"cannot listen on --host {host} --port {port}: {error}") from error
