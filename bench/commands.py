"""How long each command that does not train takes, from launch to exit, on a dataset and on a large drawn one.

python bench/commands.py DATA
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import PROGRAM, submit, table, timed
from lightdet.data.opening import open_dataset
from lightdet.data.shapes import draw_dataset
from lightdet.spec.data import DataSpec

LINES = [
    "--help",
    "jobs list",
    "models list",
    "models show MODEL --html out.html",
    "models export MODEL model.onnx",
    "predict model.onnx IMAGE",
    "predict MODEL IMAGE",
    "predict model.onnx VAL_IMAGES",
    "evaluate MODEL --data DATA",
    "models compare MODEL model.onnx",
    "data check DATA --html out.html",
    "data preview DATA",
    "fleet create FLEET",
    "promote MODEL --fleet FLEET",
    "fleet enroll FLEET camera --out camera.json",
    "edge sync --config camera.json --dir camera",
    "edge predict --dir camera IMAGE",
    "fleet status FLEET",
    "fleet advance FLEET",
    "prune --dry-run",
    "doctor",
]
_ONCE = ("fleet create", "promote", "fleet enroll", "edge sync")


def seconds(data: str, name: str) -> Iterator[str]:
    model = submit(data, name, "--time", "40s")["model"]
    images = open_dataset(DataSpec(sources=[data])).splits["val"].files
    words = {
        "MODEL": [model],
        "DATA": [data],
        "IMAGE": images[:1],
        "VAL_IMAGES": images,
        "FLEET": [f"f{time.time_ns()}"],
    }
    timed("jobs", "list")
    with tempfile.TemporaryDirectory() as folder:
        for line in LINES:
            program = str(Path(PROGRAM).with_name("lightdet-edge")) if line.startswith("edge") else PROGRAM
            command = [
                program,
                *(part for word in line.removeprefix("edge").split() for part in words.get(word, [word])),
            ]
            times = []
            while not times or (len(times) < 3 and sum(times) < 2 and not line.startswith(_ONCE)):
                began = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times.append(time.perf_counter() - began)
            yield f"{sum(times) / len(times):.2f}"


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as large:
        draw_dataset(Path(large), {"train": 10_000, "val": 2_000})
        columns = [list(seconds(str(Path(each).absolute()), "timed")) for each in (data, large)]
    rows = zip((f"`{line}`".replace("`edge", "`lightdet-edge") for line in LINES), *columns, strict=True)
    table(("command", Path(data).name, "12,000 drawn images"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
