"""Sees a job's driver to its end: it keeps the heartbeat and the log in the store, and cleans up however it ends.

It is the client itself, a detached process, or the entry point of a Ray job.
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lightdet.jobs.environment import adopt_clients_settings, check_version, redacted
from lightdet.jobs.processes import own_session, python_command
from lightdet.jobs.records import ACTIVE, JobFolder, Owner
from lightdet.registry import runs
from lightdet.spec.settings import home
from lightdet.store import open_store, patient
from lightdet_edge.console import stop_as_on_ctrl_c
from lightdet_edge.errors import LightdetError

CANCEL = b"cancel"
MOST_LOG_BYTES = 2 << 20
_POLL_SECONDS, _LOOK_SECONDS, _BEAT_SECONDS, _GRACE_SECONDS = 0.4, 1.5, 10, 8


def log_file(job: str, attempt: int) -> Path:
    return home() / "logs" / f"{job}-{attempt}.log"


@contextmanager
def pulse(folder: JobFolder, attempt: int, on_beat: Callable[[], None] = lambda: None) -> Iterator[list[str]]:
    """Keep the heartbeat going. The list gets the reason, if the attempt is told to stop."""

    def run() -> None:
        beaten = 0.0
        while not over.wait(_LOOK_SECONDS):
            with suppress(LightdetError, OSError):  # An outage must not end the job from here.
                reasons.extend(filter(None, [folder.told_to_stop(attempt)]))
                if time.monotonic() - beaten > _BEAT_SECONDS:
                    folder.beat()
                    on_beat()
                    beaten = time.monotonic()

    reasons, over = list[str](), threading.Event()
    threading.Thread(target=run, daemon=True).start()
    try:
        yield reasons
    finally:
        over.set()


def supervise(folder: JobFolder, tick: Callable[[], None] = lambda: None, *, on_cluster: bool = False) -> None:
    attempt = folder.update(owner=Owner.this_process()).attempt
    (log := log_file(folder.job, attempt)).parent.mkdir(parents=True, exist_ok=True)
    reasons, sent = list[str](), 0

    def send_log() -> None:
        nonlocal sent
        with log.open("rb") as file:
            if (size := file.seek(0, 2)) != sent:
                file.seek(max(0, size - MOST_LOG_BYTES))
                text = redacted(file.read().decode(errors="replace"))
                folder.store.put(folder.key(f"logs/{attempt:03d}.log"), text.encode())
                sent = size

    try:
        with (
            # Not TMPDIR: Ray puts sockets here, and their paths must be short.
            tempfile.TemporaryDirectory(prefix="lightdet-", dir="/tmp", ignore_cleanup_errors=True) as scratch,
            log.open("ab") as output,
            pulse(folder, attempt, send_log) as reasons,
            own_session(
                python_command("lightdet.jobs.driver", folder.job, scratch, "shared" if on_cluster else "embedded"),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            ) as driver,
        ):
            try:
                while driver.poll() is None and not reasons:
                    with suppress(subprocess.TimeoutExpired):
                        driver.wait(_POLL_SECONDS)
                    tick()
            except KeyboardInterrupt:
                reasons.append("cancelled")
                raise
            finally:
                if reasons[:1] == ["cancelled"]:
                    with suppress(subprocess.TimeoutExpired):
                        driver.communicate(CANCEL, _GRACE_SECONDS)
    finally:
        with suppress(LightdetError, OSError):
            send_log()
        if "replaced" not in reasons:
            settle(folder.job, attempt, "cancelled" if reasons else "interrupted")


def settle(job: str, attempt: int, status: str, error: str | None = None) -> None:
    """Record the end of an attempt whose driver could not."""
    folder = JobFolder(patient(open_store()), job)
    if (record := folder.record()).status in ACTIVE and record.attempt == attempt:
        folder.update(status=status, error=error)
        if record.run_id:
            with suppress(LightdetError):
                runs.set_status(record.run_id, "KILLED")


def main() -> None:
    """JOB ATTEMPT, and on a cluster the client's version."""
    job, attempt, *version = sys.argv[1:]
    stop_as_on_ctrl_c()
    try:
        if version:
            adopt_clients_settings()
            check_version(version[0])
        folder = JobFolder(open_store(), job)
        if (record := folder.record()).attempt == int(attempt) and record.status in ACTIVE:
            supervise(folder, on_cluster=bool(version))
    except LightdetError as error:
        sys.exit(redacted(str(error)))
