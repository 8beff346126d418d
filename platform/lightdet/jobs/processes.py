"""Child processes that leave nothing behind."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil


def python_command(module: str, *arguments: str) -> list[str]:
    """Runs a module's `main`. The working folder, which may hold a `platform` of its own, is not on its path."""
    return [sys.executable, "-P", "-u", "-c", f"from {module} import main; main()", *arguments]


def end_session(session: int) -> None:
    """Kill, by id, every other process in a session that we started. Orphans keep their session, so none escapes."""
    while members := [process for process in psutil.process_iter() if _is_member(process, session)]:
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(members, timeout=0.02)


def _is_member(process: psutil.Process, session: int) -> bool:
    try:
        is_other = process.pid != os.getpid() and os.getsid(process.pid) == session
        return is_other and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


@contextmanager
def own_session(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in a new session, which ends with the block. Ctrl-C reaches only the caller."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()
            end_session(process.pid)
