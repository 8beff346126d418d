"""AP, latency and size of registered models in each precision, on the targets that build with no GPU.

python bench/precisions.py MODEL...
"""

import json
import sys
import uuid
from typing import Any

from common import table, timed

TARGETS = json.dumps(
    [{"kind": kind, "here": True, "threads": 2} for kind in ("onnx-cpu", "openvino-cpu")]
    + [{"kind": "tensorrt-rtx", "name": f"rtx-{each}", "precision": each} for each in ("fp32", "fp16", "int8")]
)


def promoted(model: str, targets: str) -> tuple[Any, float]:
    fleet = f"bench-{uuid.uuid4().hex[:8]}"
    timed("fleet", "create", fleet, "--set", f"targets={targets}")
    return timed("promote", model, "--fleet", fleet, "--override", "A benchmark")


def main(*models: str) -> None:
    rows, times = [], []
    for model in models:
        for targets in ("[onnx-cpu]", "[tensorrt-rtx]", "[{kind: onnx-cpu, here: true}]"):
            times.append((model, f"`{targets}`", f"{promoted(model, targets)[1]:.1f}"))
        for verdict in promoted(model, TARGETS)[0]["gate"]:
            checks = {check["check"]: check for check in verdict["checks"]}
            rows.append(
                [
                    model,
                    verdict["target"],
                    verdict["precision"] + f", {verdict['float_layers']} in float" * bool(verdict["float_layers"]),
                    "not run" if verdict["simulated"] else f"{verdict['ap']:.3f}",
                    f"{checks['AP lost']['value']:.3f}" + " (simulated)" * verdict["simulated"],
                    f"{verdict['p50_ms']:.1f}" if verdict["p50_ms"] else "-",
                    f"{verdict['size'] / 1e6:.1f}",
                    "refused" if any(check["passed"] is False for check in checks.values()) else "passed",
                ]
            )
    table(("model", "target", "precision", "AP", "AP lost", "call, ms", "MB", "gate"), rows)
    table(("model", "targets", "`promote`, s"), times)


if __name__ == "__main__":
    main(*sys.argv[1:])
