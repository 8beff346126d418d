"""Runs the command line as users do."""

import json
import os
import signal
import subprocess
import sys
import time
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


def processes_of(home):
    """The live processes that were started for a home folder."""
    found = psutil.process_iter(["environ", "status"])
    return [
        process
        for process in found
        if (process.info["environ"] or {}).get("LIGHTDET_HOME") == str(home) and process.info["status"] != "zombie"
    ]
