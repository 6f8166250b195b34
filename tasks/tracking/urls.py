"""The URLs of servers and databases: checking them, and printing them without credentials."""

import re

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from t2f_core.errors import InputError


def remove_credentials(text: str) -> str:
    """`text` without the user name and password of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def check_database_driver(url: str, setting_name: str) -> None:
    """Raise InputError, naming `setting_name`, if the SQLAlchemy `url` is malformed or its driver is not installed."""
    subject = f"{setting_name}: {remove_credentials(url)}"
    try:
        make_url(url).get_dialect().import_dbapi()
    except ImportError as error:
        raise InputError(f"{subject} needs the database driver {error.name}, which is not installed") from error
    except (ArgumentError, ValueError) as error:
        raise InputError(f"{subject} is not a valid database URL") from error


def check_tracking_uri(uri: str) -> None:
    """Raise InputError if the MLflow tracking `uri` names a database that cannot be used from this installation."""
    if re.match(r"(sqlite|postgres|postgresql|mysql|mssql)[+:]", uri):
        check_database_driver(uri, "MLFLOW_TRACKING_URI")
