"""Times start-up and a three-minute job on two workers, and checks its AP with pycocotools.

python bench/main_line.py DATA
"""

import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from common import PROGRAM, submit, table, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.reference import pycocotools_scores


def main(data: str) -> None:
    starts = [submit(data, "start", "--time", "1s", "--workers", 2)["first_step_seconds"] for _ in range(2)]
    trained = submit(data, "main-line", "--time", "3m", "--workers", 2)
    model, metrics = trained["model"], trained["metrics"]
    with tempfile.TemporaryDirectory() as folder:
        timed("data", "convert", data, f"{folder}/coco", "--to", "coco")
        truth = Path(folder, "coco/val.json")
        files = [str(truth.with_name(image["file_name"])) for image in json.loads(truth.read_bytes())["images"]]
        lines = subprocess.check_output([PROGRAM, "predict", model, *files, "--score", "0.001", "--json"])
        with redirect_stdout(sys.stderr):
            reference = pycocotools_scores(truth, map(json.loads, lines.splitlines()))
    rows = [
        ("launch to the end of the first step, first use of the dataset", f"{starts[0]:.1f} s"),
        ("the same, in two later jobs", f"{starts[1]:.1f} s, {trained['first_step_seconds']:.1f} s"),
        ("the whole `submit --time 3m`", f"{trained['seconds']:.0f} s, {trained['epochs']} epochs"),
        ("reported AP / AP50", f"{metrics['ap']:.4f} / {metrics['ap50']:.4f}"),
        ("pycocotools on `predict`'s output", f"{reference[0]:.4f} / {reference[1]:.4f}"),
    ]
    table(("measure", "result"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
