"""The effect of each `poly-yolo-refine` option: a light backbone, equal epochs, and one change at a time.

python bench/refine_options.py POLYGON_DATA EPOCHS
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from joblib import cpu_count

from common import latencies, submit, table

LIGHT = ["model.backbone=mobilenetv3-small", "model.width=16", "train.threads=1", "train.validate_every=1000"]
CHANGES = {
    "the preset": [],
    "the preset, another seed": ["seed=1"],
    "three scales": ["model.strides=[8, 16, 32]"],
    "k-means anchors": ["model.anchors.fit=kmeans"],
    "no second stage": ["model.refine=false"],
    "no max-pool": ["model.blocks=dense"],
    "grid pruning": ["model.prune_grid=true"],
    "no mining": ["model.ohem.fraction=null", "model.ohem.exponent=0"],
    "mining, equal weights": ["model.ohem.exponent=0"],
    "vertex attention": ["model.vertex_layers=4"],
    "sectors in the box": ["model.vertex_frame=box"],
    "boxes only": ["model.polygons=false"],
}


def main(data: str, epochs: str) -> None:
    def train(change: list[str]) -> dict[str, Any]:
        flags = "--preset", "poly-yolo-refine", "--size", 256, "--epochs", epochs, "--workers", 1
        return submit(data, "refine", *flags, settings=LIGHT + change)

    # These runs are not timed and repeat exactly, so they can share the machine.
    runs = list(ThreadPoolExecutor(cpu_count()).map(train, CHANGES.values()))
    costs = latencies([trained["model"] for trained in runs], data)
    rows = []
    for (label, change), trained in zip(CHANGES.items(), runs, strict=True):
        scores = [trained["metrics"][key] for key in ("ap", "ap50", "mask_ap50")]
        shown = ["-" if score is None else f"{score:.3f}" for score in scores]
        rows.append([label, " ".join(f"`{c}`" for c in change), *shown, f"{costs[trained['model']]['graph']:.1f}"])
    table(("change", "setting", "AP", "AP50", "mask AP50", "ORT, ms"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
