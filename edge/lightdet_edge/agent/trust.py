"""Fetches a fleet's plan, through TUF, from the root that the device was enrolled with."""

import time
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from tuf.api import exceptions
from tuf.api.metadata import Metadata
from tuf.ngclient import FetcherInterface, Updater

from lightdet_edge.agent.state import Trusted
from lightdet_edge.errors import LightdetError
from lightdet_edge.protocol import MAX_METADATA_BYTES, PLAN, Enrolment, Plan, signed_key
from lightdet_edge.store import Missing, Store, Unreachable
from lightdet_edge.store.base import Denied

MAX_CLOCK_ERROR = 15 * 60
"""Seconds. S3 refuses requests beyond it."""


class _Fetcher(FetcherInterface):
    def __init__(self, store: Store, fleet: str, timestamp: bytes) -> None:
        self._store, self._fleet, self._timestamp = store, fleet, timestamp

    def _fetch(self, url: str) -> Iterator[bytes]:
        try:
            name = url.lstrip("/")
            yield from (
                [self._timestamp] if name == "timestamp.json" else self._store.stream(signed_key(self._fleet, name))
            )
        except (Missing, Denied) as error:
            raise exceptions.DownloadHTTPError(str(error), 404) from None


def refresh(enrolment: Enrolment, store: Store, folder: Path, known: Trusted | None) -> Trusted:
    """If nothing is new, this is one conditional read and writes nothing."""
    try:
        key = signed_key(enrolment.fleet, "timestamp.json")
        timestamp = store.get_tagged(key, MAX_METADATA_BYTES, known.tag if known else None)
    finally:
        # Also when the store refused, or its certificate seemed out of date: the clock is then the cause.
        check_clock(store, known)
    trusted = _verified(enrolment, store, folder, *timestamp) if timestamp else known
    assert trusted
    check_clock(store, trusted)
    if trusted.expires < time.time():
        raise _expired()
    # TUF checks this too, but from files that it does not flush, and a power cut could empty.
    if known and (trusted.root_version, trusted.plan.number) < (known.root_version, known.plan.number):
        raise LightdetError("The store's metadata is refused: it is older than what this device has seen.")
    return trusted


def _verified(enrolment: Enrolment, store: Store, folder: Path, timestamp: bytes, tag: str) -> Trusted:
    folder.mkdir(parents=True, exist_ok=True)
    fetcher = _Fetcher(store, enrolment.fleet, timestamp)
    try:
        updater = Updater(str(folder), "/", fetcher=fetcher, bootstrap=enrolment.root.encode())
        if not (target := updater.get_targetinfo(PLAN)):
            raise exceptions.RepositoryError("it names no plan")
        content = fetcher.download_bytes(f"{target.hashes['sha256']}.{PLAN}", target.length)
        target.verify_length_and_hashes(content)
    except exceptions.ExpiredMetadataError:
        raise _expired() from None
    except exceptions.BadVersionNumberError as error:
        raise LightdetError(f"The store's metadata is refused as a replay of older metadata: {error}") from None
    except (exceptions.RepositoryError, exceptions.DownloadError) as error:
        if isinstance(error.__cause__, Unreachable):
            raise error.__cause__ from None
        raise LightdetError(f"The store's metadata is refused as not {enrolment.fleet}'s own: {error}") from None
    root, accepted = (Metadata.from_file(str(folder / f"{role}.json")).signed for role in ("root", "timestamp"))
    expires = min(root.expires, accepted.expires).timestamp()
    return Trusted(plan=Plan.parse(content, "The plan"), tag=tag, expires=expires, root_version=root.version)


def check_clock(store: Store, trusted: Trusted | None) -> None:
    if abs(time.time() - store.now()) > MAX_CLOCK_ERROR:
        truth = f"the store's says {_shown(store.now())}"
    elif trusted and time.time() < trusted.plan.issued - MAX_CLOCK_ERROR:
        truth = f"the fleet's plan was signed on {_shown(trusted.plan.issued)}"
    else:
        return
    raise LightdetError(f"This device's clock is wrong: it says {_shown(time.time())}, and {truth}. Set it, or NTP.")


def _expired() -> LightdetError:
    return LightdetError(
        f"The fleet's signatures have expired, by this device's clock ({_shown(time.time())}). "
        "If that is right, an operator must run `lightdet-platform fleet renew`."
    )


def _shown(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M} UTC"
