"""Work on single files, done on every core and remembered until the file changes."""

import os
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing

from pydantic import TypeAdapter

from lightdet.spec.settings import cache_folder
from lightdet_edge import __version__

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many are done, and how many there are."""

_CHUNK = 128
_WORTH_PROCESSES = 3000
_LARGEST_REMEMBERED = 1 << 20


def no_progress(what: str, done: int, total: int) -> None:
    pass


def map_files[T](
    work: Callable[[str], T], kind: type[T], stamps: Mapping[str, str], what: str, progress: Progress
) -> dict[str, T]:
    """Return `work(path)` for each path in `stamps`, calling it only for new and edited files."""
    codec = TypeAdapter(kind)
    results: dict[str, T] = {}
    with closing(
        sqlite3.connect(cache_folder("files") / f"{work.__name__}-{__version__}.sqlite", timeout=600)
    ) as memory:
        memory.execute("CREATE TABLE IF NOT EXISTS done (path BLOB PRIMARY KEY, stamp TEXT, result BLOB)")
        for path, stamp in stamps.items():
            query = "SELECT result FROM done WHERE path = ? AND stamp = ?"
            for (stored,) in memory.execute(query, (os.fsencode(path), stamp)):
                results[path] = codec.validate_json(stored)
        if missing := [path for path in stamps if path not in results]:
            import joblib

            chunks = [missing[start : start + _CHUNK] for start in range(0, len(missing), _CHUNK)]
            backend = "loky" if len(missing) >= _WORTH_PROCESSES else "threading"
            pool = joblib.Parallel(-1, backend, return_as="generator", batch_size=1)
            memory.execute("PRAGMA synchronous = OFF")
            for chunk, texts in zip(chunks, pool(joblib.delayed(_run)(work, kind, c) for c in chunks), strict=True):
                done = list(zip(chunk, texts, strict=True))
                results.update((path, codec.validate_json(text)) for path, text in done)
                rows = [(os.fsencode(p), stamps[p], text) for p, text in done if len(text) < _LARGEST_REMEMBERED]
                with memory:
                    memory.executemany("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", rows)
                progress(what, len(results), len(stamps))
    return {path: results[path] for path in stamps}


def _run[T](work: Callable[[str], T], kind: type[T], paths: list[str]) -> list[bytes]:
    codec = TypeAdapter(kind)
    return [codec.dump_json(work(path), exclude_defaults=True) for path in paths]
