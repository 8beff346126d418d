"""What both command lines share."""

import re
import signal

INTERRUPTED = 130


def printable(text: object) -> str:
    """Names come from users' files and from devices, and must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", str(text))


def explained(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)


def stop_as_on_ctrl_c() -> None:
    """Being told to stop, or losing the terminal, cleans up as Ctrl-C does. Under nohup a hang-up stays ignored."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
