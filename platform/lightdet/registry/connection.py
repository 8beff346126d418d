"""Reaches MLflow: a shared server, or SQLite and files under the home folder."""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightdet.spec.settings import home, shared_tracking_uri
from lightdet.store import Unreachable
from lightdet_edge.errors import LightdetError

_OUTAGE = "Max retries|Connection|timed out|timeout|OperationalError|error code 5|too many 5"


def _database() -> Path:
    return home() / "mlflow" / "mlflow.db"


def tracking_uri() -> str:
    return shared_tracking_uri() or f"sqlite:///{_database()}"


def shown_uri() -> str:
    """The tracking URI without any password."""
    scheme, _, rest = tracking_uri().partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}" if rest and scheme != "sqlite" else tracking_uri()


def artifact_root() -> str | None:
    """None leaves the choice to a shared server."""
    return None if shared_tracking_uri() else (home() / "mlflow" / "artifacts").as_uri()


def is_untouched() -> bool:
    """Whether the embedded registry has yet to be made, which takes seconds."""
    return not shared_tracking_uri() and not _database().exists()


def embedded_stamp() -> str | None:
    """Changes with each write to the embedded registry. None where that cannot be told."""
    database = _database()
    if shared_tracking_uri() or database.with_name("mlflow.db-wal").exists():
        return None
    facts = database.stat()
    has_fine_clock = facts.st_mtime_ns % 1_000_000
    return f"{facts.st_ino}-{facts.st_size}-{facts.st_mtime_ns}" if has_fine_clock else None


@cache
def _client(uri: str) -> Any:
    for name, value in {
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    }.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for logger in ("mlflow", "alembic"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    if not shared_tracking_uri():
        with FileLock(_database().with_name("setup.lock")):  # Two first jobs at once would both create the tables.
            if is_untouched():
                # Under another name, since a kill among MLflow's migrations leaves a database that it cannot open.
                for leftover in _database().parent.glob("new-*"):
                    leftover.unlink()
                new = _database().with_name(f"new-{uuid.uuid4().hex}.db")
                MlflowClient(f"sqlite:///{new}", f"sqlite:///{new}").search_registered_models(max_results=1)
                new.rename(_database())
    (client := MlflowClient(uri, uri)).search_registered_models(max_results=1)
    return client


@contextmanager
def connected() -> Iterator[Any]:
    """An `MlflowClient`, with its failures explained."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        yield _client(tracking_uri())
    except MlflowException as error:
        message = error.message.replace(tracking_uri(), shown_uri())
        kind = Unreachable if re.search(_OUTAGE, message) else LightdetError
        raise kind(f"MLflow at {shown_uri()} failed: {message}") from None
    except RequestException as error:  # From artifacts' transfers.
        raise Unreachable(f"MLflow at {shown_uri()} failed: {type(error).__name__}.") from None


def every(search: Any, **query: Any) -> list[Any]:
    page = search(**query)
    found = list(page)
    while page.token:
        found += (page := search(**query, page_token=page.token))
    return found
