"""Checking the Prefect server before it is used, so that a wrong setting is one line of error."""

import asyncio
from pathlib import Path

import httpx
from prefect import get_client
from prefect.settings import get_current_settings
from sqlalchemy import inspect, make_url
from sqlalchemy.ext.asyncio import create_async_engine

from t2f_core.errors import InputError
from t2f_tasks.tracking.urls import check_database_driver, remove_credentials

_DATABASE_SETTING = "PREFECT_SERVER_DATABASE_CONNECTION_URL"
_DATABASE_TIMEOUT_SECONDS = 30


def require_server() -> str:
    """The URL, without credentials, of the configured server. Raises InputError unless it accepts requests."""
    url = get_current_settings().api.url
    if not url:
        raise InputError("PREFECT_API_URL: not set; name a Prefect server, or start one with `t2f stack`")
    display_url = remove_credentials(url)
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # the health endpoint needs no password
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        is_status_error = isinstance(error, httpx.HTTPStatusError)
        if is_status_error and error.response.status_code in (401, 403):  # type: ignore[union-attr]
            cause = "the Prefect server refused access; set PREFECT_API_AUTH_STRING or PREFECT_API_KEY"
        else:
            cause = f"no Prefect server answers ({type(error).__name__}); start it, or correct or unset PREFECT_API_URL"
        raise InputError(f"{display_url}: {cause}") from error
    return display_url


def check_server() -> None:
    """Raise InputError unless the configured server accepts requests or, without one, a temporary one can start."""
    settings = get_current_settings()
    if settings.api.url or not settings.server.ephemeral.enabled:
        require_server()
        return
    # Prefect restarts a temporary server that cannot open its database, without limit.
    database_url = settings.server.database.connection_url.get_secret_value()
    check_database_driver(database_url, _DATABASE_SETTING)
    parsed_url = make_url(database_url)
    if parsed_url.get_backend_name() == "sqlite" and not Path(parsed_url.database or "").is_file():
        return
    try:
        asyncio.run(asyncio.wait_for(_read_table_names(database_url), _DATABASE_TIMEOUT_SECONDS))
    except Exception as error:  # each driver has its own exception classes
        cause = getattr(error, "orig", error)
        message = f"{_DATABASE_SETTING}: Prefect cannot open {database_url}: {str(cause) or type(cause).__name__}"
        raise InputError(remove_credentials(message)) from error


async def _read_table_names(database_url: str) -> list[str]:
    engine = create_async_engine(database_url)
    try:
        async with engine.connect() as connection:
            return await connection.run_sync(lambda sync_connection: inspect(sync_connection).get_table_names())
    finally:
        await engine.dispose()
