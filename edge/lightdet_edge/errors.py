"""Expected failures. A message says what is wrong, where, and what to do."""

import difflib
from collections.abc import Iterable, Sequence


class LightdetError(Exception):
    """Something failed for a reason that the message explains."""

    exit_status = 1


class InputError(LightdetError):
    """A file, flag or setting that the user gave cannot be used."""

    exit_status = 2


class GateRefusal(LightdetError):
    """A model was measured and found not good enough to publish."""

    exit_status = 3


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence naming the closest known word, or all of them when none is close."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices[:30])}." if choices else "There are none yet."


def refuse(what: str, problems: Sequence[str], shown: int = 50) -> InputError:
    count = "a problem" if len(problems) == 1 else f"{len(problems):,} problems"
    rest = [f"... and {len(problems) - shown:,} more."] if len(problems) > shown else []
    return InputError("\n  ".join([f"{what} has {count}:", *problems[:shown], *rest]))


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
