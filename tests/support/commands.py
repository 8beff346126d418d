"""Runs the command line as users do."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from click.testing import CliRunner

from lightdet.cli.main import cli

PROGRAM = str(Path(sys.executable).with_name("lightdet-platform"))


def run(*arguments, status=0):
    """In this process, which saves the imports."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def start(*arguments, before=(), **environment):
    """In a process of its own."""
    command = list(map(str, [*before, PROGRAM, *arguments]))
    settings = os.environ | {key: str(value) for key, value in environment.items()}
    # A test run that a shell put in the background ignores Ctrl-C, and its children would inherit that.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command, env=settings, preexec_fn=hearing, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The awaited condition never came."
        time.sleep(0.1)
    return value


def _is_ours(process):
    """Python's resource tracker lives as long as the process whose library first made a lock."""
    return process.info["ppid"] == os.getpid() and "resource_tracker" in " ".join(process.info["cmdline"] or ())


def processes_of(home):
    """The live processes that were started for a home folder."""
    found = (
        process for process in psutil.process_iter(["environ", "status", "ppid", "cmdline"]) if not _is_ours(process)
    )
    return [
        process
        for process in found
        if (process.info["environ"] or {}).get("LIGHTDET_HOME") == str(home) and process.info["status"] != "zombie"
    ]


def finished(process, status=0, seconds=400):
    """A started command's JSON answer, and its messages."""
    output, messages = process.communicate(timeout=seconds)
    assert (process.returncode, "Traceback" in messages) == (status, False), messages
    return json.loads(output), messages


def as_flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def running(home, part):
    """The processes of a home folder whose command has `part` in it."""
    found = []
    for process in processes_of(home):
        with suppress(psutil.Error):
            found += [process] * (part in " ".join(process.cmdline()))
    return found
