"""What the benchmarks share. Each calls the product as users do, and prints a Markdown table."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from joblib import cpu_count

import lightdet
from lightdet.data.opening import open_dataset
from lightdet.spec.data import DataSpec
from lightdet_edge import Detector
from lightdet_edge.images import read_image, size_of
from lightdet_edge.preprocess import cut_views, fit

PROGRAM = str(Path(sys.executable).with_name("lightdet-platform"))
CORES = cpu_count()


def timed(*arguments: object) -> tuple[Any, float]:
    """A command's JSON answer, and its seconds from launch to exit."""
    began = time.perf_counter()
    output = subprocess.run([PROGRAM, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output), time.perf_counter() - began


def submit(data: str, name: str, *flags: object, settings: Sequence[str] = ()) -> dict[str, Any]:
    pairs = [word for setting in settings for word in ("--set", setting)]
    trained, seconds = timed("submit", "--data", data, "--name", name, *flags, *pairs)
    print(json.dumps(trained | {"seconds": seconds}), file=sys.stderr, flush=True)
    return trained | {"seconds": seconds}


def latencies(
    models: Sequence[str], data: str, runtime: str = "onnxruntime", rounds: int = 15, images: int = 12
) -> dict[str, dict[str, float]]:
    """For each model, the median milliseconds of its `graph` and of a whole `call` on two threads, and its `mb`.

    The models take turns, so that a noisy machine slows them alike.
    """
    photos = [read_image(file) for file in open_dataset(DataSpec(sources=[data])).splits["val"].files[:images]]
    samples, sizes = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        paths = {model: lightdet.export_model(model, Path(folder, f"{n}.onnx")) for n, model in enumerate(models)}
        for model, path in list(paths.items()) * rounds:
            detector, sizes[model] = Detector(path, runtime=runtime, threads=2), path.stat().st_size / 1e6
            detector(photos[0])
            for photo in photos:
                inputs, _ = cut_views(fit(photo, detector.card.layout), size_of(photo), detector.card.layout)
                for part, call, argument in (("graph", detector.graph, inputs), ("call", detector, photo)):
                    began = time.perf_counter()
                    call(argument)
                    samples[model, part].append(1000 * (time.perf_counter() - began))
    return {m: {"mb": sizes[m]} | {part: median(samples[m, part]) for part in ("graph", "call")} for m in models}


def markdown(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (headings, ["---"] * len(headings), *rows))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(markdown(headings, rows), end="", flush=True)
