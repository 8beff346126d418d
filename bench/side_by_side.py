"""Measures lightdet and its peers in turn, and writes the results into the docs.

python bench/side_by_side.py DATASETS [PART...]

DATASETS is a folder that holds `bccd` and `aquarium`. With no part named, all are measured.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import accuracy
import costs
import publish
from contest import Contest

PARTS = {
    part.__name__: part
    for part in (
        *(costs.throughput, costs.loading, costs.ssdlite_step, costs.memory),
        *(accuracy.latency, accuracy.bccd, accuracy.aquarium, accuracy.best_preset),
    )
}


def main(datasets: str, *parts: str) -> None:
    chosen = [PARTS[part] for part in parts or PARTS]
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"LIGHTDET_HOME": f"{folder}/home", "LIGHTDET_STORE": f"{folder}/store"}
        for part in chosen:
            figures = {part.__name__: part(Contest(Path(datasets), Path(folder)))}
            earlier = json.loads(publish.RESULTS.read_bytes()) if publish.RESULTS.exists() else {}
            publish.RESULTS.write_text(json.dumps(earlier | figures, indent=1) + "\n")
    publish.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
