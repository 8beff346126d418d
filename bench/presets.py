"""Trains presets at full size, then times their models side by side.

python bench/presets.py DATA lightdet-s=5m yolov3=2m,model.pretrained=false
"""

import sys

from common import latencies, submit, table


def main(data: str, *cases: str) -> None:
    runs = {}
    for case in cases:
        first, *settings = case.split(",")
        preset, budget = first.split("=")
        label = ", ".join(f"`{part}`" for part in (preset, *settings))
        runs[label] = budget, submit(data, preset, "--preset", preset, "--time", budget, settings=settings)
    models = [trained["model"] for _, trained in runs.values()]
    onnx, openvino = (latencies(models, data, runtime) for runtime in ("onnxruntime", "openvino"))
    rows = []
    for label, (budget, trained) in runs.items():
        model, metrics = trained["model"], trained["metrics"]
        scores = ["-" if metrics[key] is None else f"{metrics[key]:.3f}" for key in ("ap", "ap50", "mask_ap50")]
        costs = onnx[model]["graph"], openvino[model]["graph"], onnx[model]["call"], onnx[model]["mb"]
        rows.append(
            [label, budget, f"{trained['seconds']:.0f}", trained["steps"], *scores, *(f"{c:.1f}" for c in costs)]
        )
    headings = "preset", "budget", "took, s", "steps", "AP", "AP50", "mask AP50", "ORT, ms", "OpenVINO, ms", "call, ms"
    table((*headings, "MB"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
