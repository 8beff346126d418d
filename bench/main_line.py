"""Times `--help`, a three-minute job on two workers, and the commands that use its model.

python bench/main_line.py DATA
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from common import PROGRAM, submit, table, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.reference import pycocotools_scores


def output_and_seconds(*arguments: str) -> tuple[bytes, float]:
    began = time.perf_counter()
    output = subprocess.run([PROGRAM, *arguments], stdout=subprocess.PIPE, check=True).stdout
    return output, time.perf_counter() - began


def main(data: str) -> None:
    help_seconds = median(output_and_seconds("--help")[1] for _ in range(9))
    starts = [submit(data, "start", "--time", "1s", "--workers", 2)["first_step_seconds"] for _ in range(2)]
    trained = submit(data, "main-line", "--time", "3m", "--workers", 2)
    model, metrics = trained["model"], trained["metrics"]
    with tempfile.TemporaryDirectory() as folder:
        timed("data", "convert", data, f"{folder}/coco", "--to", "coco")
        truth = Path(folder, "coco/val.json")
        files = [str(truth.with_name(image["file_name"])) for image in json.loads(truth.read_bytes())["images"]]
        lines, predict_seconds = output_and_seconds("predict", model, *files, "--score", "0.001", "--json")
        with redirect_stdout(sys.stderr):
            reference = pycocotools_scores(truth, map(json.loads, lines.splitlines()))
    timed("fleet", "create", "main-line", "--target", "onnx-cpu", "--target", "tensorrt-rtx")
    rows = [
        ("`--help`", f"{help_seconds:.2f} s"),
        ("launch to the end of the first step, first use of the dataset", f"{starts[0]:.1f} s"),
        ("the same, in two later jobs", f"{starts[1]:.1f} s, {trained['first_step_seconds']:.1f} s"),
        ("the whole `submit --time 3m`", f"{trained['seconds']:.0f} s, {trained['epochs']} epochs"),
        ("reported AP / AP50", f"{metrics['ap']:.4f} / {metrics['ap50']:.4f}"),
        ("pycocotools on `predict`'s output", f"{reference[0]:.4f} / {reference[1]:.4f}"),
        (f"`predict`, {len(files)} images", f"{predict_seconds:.1f} s"),
        ("`evaluate`", f"{timed('evaluate', model, '--data', data)[1]:.1f} s"),
        ("`promote` to `onnx-cpu` and `tensorrt-rtx`", f"{timed('promote', model, '--fleet', 'main-line')[1]:.1f} s"),
    ]
    table(("measure", "result"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
