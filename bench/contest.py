"""One copy of each dataset, one scorer and one clock, for lightdet and its peers."""

import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from common import CORES, PROGRAM, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.reference import pycocotools_scores

ROOT = Path(__file__).parents[1]
PEER_PYTHON = os.environ.get("PEER_PYTHON", str(ROOT / ".venv-peers/bin/python"))
_KEEP_FREED_MEMORY = {f"MALLOC_{name}_": str(1 << 30) for name in ("MMAP_THRESHOLD", "TRIM_THRESHOLD")}
"""What lightdet sets for itself. It speeds the peers up too."""


class Contest:
    def __init__(self, datasets: Path, folder: Path) -> None:
        self.datasets, self.folder = datasets, folder

    def converted(self, dataset: str, to: str) -> Path:
        if not (out := self.folder / f"{dataset}-{to}").exists():
            timed("data", "convert", self.datasets / dataset, out, "--to", to)
        return out

    def files(self, dataset: str, split: str) -> list[str]:
        truth = self.converted(dataset, "coco") / f"{split}.json"
        return [str(truth.with_name(image["file_name"])) for image in json.loads(truth.read_bytes())["images"]]

    def peer(self, command: str, **arguments: Any) -> Any:
        environment = os.environ | _KEEP_FREED_MEMORY | {"YOLO_CONFIG_DIR": str(self.folder)}
        environment["OMP_NUM_THREADS"] = str(CORES)
        words = [PEER_PYTHON, str(ROOT / "bench/peers/yolo.py"), command, json.dumps(arguments)]
        return json.loads(subprocess.check_output(words, env=environment, cwd=self.folder).splitlines()[-1])

    def train_peer(self, model: str, dataset: str, **settings: Any) -> dict[str, Any]:
        data, began = str(self.converted(dataset, "yolo") / "data.yaml"), time.perf_counter()
        trained = self.peer("train", model=model, data=data, folder=str(self.folder), **settings)
        return trained | {"seconds": time.perf_counter() - began}

    def score_peer(self, weights: str, dataset: str, split: str) -> dict[str, float]:
        return self._score(self.peer("predict", weights=weights, files=self.files(dataset, split)), dataset, split)

    def score_ours(self, model: str, dataset: str, split: str) -> dict[str, float]:
        lines = subprocess.check_output(
            [PROGRAM, "predict", model, *self.files(dataset, split), "--score", "0.001", "--json"]
        )
        return self._score(list(map(json.loads, lines.splitlines())), dataset, split)

    def _score(self, predictions: list[Any], dataset: str, split: str) -> dict[str, float]:
        if not any(line["detections"] for line in predictions):  # pycocotools cannot load an empty list.
            return {"ap": 0.0, "ap50": 0.0}
        with redirect_stdout(sys.stderr):
            ap, ap50, _ = pycocotools_scores(self.converted(dataset, "coco") / f"{split}.json", predictions)
        return {"ap": round(ap, 4), "ap50": round(ap50, 4)}
