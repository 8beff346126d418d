"""`data check` and the cache build on many small images.

python bench/dataset_scale.py 10000 100000
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

from common import PROGRAM, table

BUILD_CACHE = """
import sys
from lightdet.data.cache import open_cache
from lightdet.data.opening import open_dataset
from lightdet.spec.data import DataSpec
from lightdet_edge.card import Layout
splits = open_dataset(DataSpec(sources=sys.argv[1:])).splits.values()
assert all(images.cached == len(images.split) for images in open_cache(list(splits), Layout(size=(64, 64))))
"""


def draw(folder: Path, images: int) -> None:
    """A YOLO dataset of 64 px JPEGs with three boxes each, and no val split."""
    rng = np.random.default_rng(0)
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    (folder / "classes.txt").write_text("a\nb\nc\n")
    for index in range(images):
        cv2.imwrite(
            str(folder / f"images/{index}.jpg"), cv2.resize(rng.integers(0, 256, (16, 16, 3), np.uint8), (64, 64))
        )
        rows = [f"{n} {x:.4f} {y:.4f} 0.25 0.3\n" for n, (x, y) in enumerate(rng.uniform(0.2, 0.8, (3, 2)))]
        (folder / f"labels/{index}.txt").write_text("".join(rows))


def measure(command: list[str | Path]) -> tuple[str, str, str]:
    """Seconds, cores in use, and the peak resident memory of all its processes together."""
    began, peak, cpu = time.perf_counter(), 0, {}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        time.sleep(0.05)
    assert process.returncode == 0, command
    seconds = time.perf_counter() - began
    return f"{seconds:.1f}", f"{sum(cpu.values()) / seconds:.1f}", f"{peak / 1e6:.0f}"


def main(*counts: str) -> None:
    rows = []
    for images in map(int, counts):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LIGHTDET_HOME"] = f"{folder}/home"
            draw(data := Path(folder, "data"), images)
            check = [PROGRAM, "data", "check", data]
            rows.append((f"{images:,}", "first `data check`", *measure(check)))
            rows.append((f"{images:,}", "unchanged", *measure(check)))
            rows.append((f"{images:,}", "cache build", *measure([sys.executable, "-c", BUILD_CACHE, data])))
            (data / "labels/0.txt").write_text("")
            rows.append((f"{images:,}", "after one edit", *measure(check)))
    table(("images", "step", "seconds", "cores", "peak MB"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
