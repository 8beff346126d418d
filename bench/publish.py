"""Turns the results of `side_by_side.py` into the tables and plots of docs/benchmarks.md."""

import json
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from common import markdown

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = DOCS / "benchmarks.json"
AP_TARGETS = {"bccd": 0.60, "aquarium": 0.25}
RUNTIMES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
OURS, PEER = "#1f6feb", "#cf5c00"

Results = dict[str, Any]


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def _ratio(measure: str, ours: float, peer: float, ratio: float, target: int, digits: int = 1) -> list[str]:
    return [
        measure,
        f"{ours:,.{digits}f}",
        f"{peer:,.{digits}f}",
        f"{ratio:.1f}×",
        f"{target}×",
        _verdict(ratio >= target),
    ]


def _fastest(run: Results) -> dict[str, float]:
    return min((run[runtime] for runtime in RUNTIMES), key=lambda times: times["call"])


def _overhead(run: Results) -> float:
    return (run["between_steps_seconds"] + run["beside_seconds"]) / run["seconds"]


def target_rows(results: Results) -> list[list[str]]:
    rows = []
    for dataset in AP_TARGETS:
        peer, measure = results[dataset]["peer"], f"seconds to the peer's ten-minute AP, `{dataset}`"
        if run := next((run for run in results[dataset]["ours"] if run["val"]["ap"] >= peer["val"]["ap"]), None):
            rows.append(_ratio(measure, run["seconds"], peer["seconds"], peer["seconds"] / run["seconds"], 5, 0))
        else:
            rows.append([measure, "not reached", f"{peer['seconds']:.0f}", "", "5×", _verdict(False)])
    for dataset, target in AP_TARGETS.items():
        ours, peer = results[dataset]["ours"][-1]["val"]["ap"], results[dataset]["peer"]["val"]["ap"]
        rows.append(
            [
                f"AP in ten minutes, `{dataset}`",
                f"{ours:.3f}",
                f"{peer:.3f}",
                "",
                f"{target:.2f}",
                _verdict(ours >= target),
            ]
        )
    best = results["best_preset"]
    measure, ap50 = f"AP50 of `{best['preset']}` in {best['seconds'] / 60:.0f} minutes, `aquarium`", best["val"]["ap50"]
    rows.append([measure, f"{ap50:.3f}", "0.79, published", "", "0.79", _verdict(ap50 >= 0.79)])

    step = results["ssdlite_step"]
    for measure, ours, peer, target, digits in (
        ("training images/s, against YOLO11n", *results["throughput"].values(), 4, 1),
        ("loader images/s on one core, mosaic on", *results["loading"].values(), 3, 0),
        (
            "SSDLite step, images/s, against torchvision",
            step["ours"],
            max(step["peer"], step["peer_channels_last"]),
            2,
            1,
        ),
    ):
        rows.append(_ratio(measure, ours, peer, ours / peer, target, digits))
    ours, peer = (_fastest(results["latency"][name]) for name in ("lightdet-n", "YOLO26n"))
    rows.append(
        _ratio("ms from image to boxes, against YOLO26n", ours["call"], peer["call"], peer["call"] / ours["call"], 4, 2)
    )
    around, overhead = (
        1 - ours["graph"] / ours["call"],
        max(_overhead(results[name]["ours"][-1]) for name in AP_TARGETS),
    )
    (few, low), (many, high) = results["memory"].items()
    measure = f"peak GB of a job, with {int(few):,} and {int(many):,} images"
    return [
        *rows,
        ["pre- and post-processing's share of that", f"{around:.0%}", "", "", "under 20%", _verdict(around < 0.2)],
        ["validation, checkpoints and tracking", f"{overhead:.1%}", "", "", "under 10%", _verdict(overhead < 0.1)],
        [measure, f"{low}, {high}", "", "", "under 6, within 10%", _verdict(max(low, high) < 6 and high < 1.1 * low)],
    ]


def _scores(run: Results, split: str) -> str:
    return "{ap:.3f} / {ap50:.3f}".format(**run[split]) if split in run else ""


def run_rows(results: Results) -> list[list[str]]:
    runs = []
    for dataset in AP_TARGETS:
        runs += [(dataset, "the peer", results[dataset]["peer"])]
        runs += [(dataset, "`lightdet-n`", run) for run in results[dataset]["ours"]]
    best = results["best_preset"]
    runs.append(("aquarium", ", ".join(f"`{word}`" for word in (best["preset"], *best["settings"])), best))
    return [
        [
            f"`{dataset}`",
            name,
            f"{run['seconds']:.0f}",
            run.get("first_step_seconds", ""),
            _scores(run, "val"),
            _scores(run, "test"),
        ]
        for dataset, name, run in runs
    ]


def latency_rows(results: Results) -> list[list[str]]:
    return [
        [name, f"{run['seconds']:.0f}", _scores(run, "val"), *(f"{run[runtime]['call']:.2f}" for runtime in RUNTIMES)]
        for name, run in results["latency"].items()
    ]


def plot(results: Results) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    *against_time, against_latency = figure.subplots(1, 3)
    for axes, dataset in zip(against_time, AP_TARGETS, strict=True):
        ours, peer = results[dataset]["ours"], results[dataset]["peer"]
        axes.plot(
            [run["seconds"] for run in ours], [run["val"]["ap"] for run in ours], "o-", color=OURS, label="lightdet-n"
        )
        axes.plot(peer["seconds"], peer["val"]["ap"], "s", color=PEER, label="the peer")
        axes.axhline(peer["val"]["ap"], color=PEER, linestyle=":")
        axes.set(title=dataset, xlabel="seconds for the whole command", ylabel="AP on val", xlim=(0, None))
        axes.legend(loc="lower right", frameon=False)
    for name, run in results["latency"].items():
        point, is_ours = (_fastest(run)["call"], run["val"]["ap"]), name.startswith("lightdet")
        against_latency.plot(*point, "o" if is_ours else "s", color=OURS if is_ours else PEER)
        against_latency.annotate(name, point, (0, -14), textcoords="offset points", ha="center")
    against_latency.margins(0.2)
    against_latency.set(
        title="bccd, equal training time", xlabel="ms from image to boxes", ylabel="AP on val", xlim=(0, None)
    )
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": markdown(("measure", "lightdet", "peer", "ratio", "target", ""), target_rows(results)),
        "runs": markdown(
            ("dataset", "model", "seconds", "first step, s", "val AP / AP50", "test AP / AP50"), run_rows(results)
        ),
        "latency": markdown(
            ("model", "trained for, s", "val AP / AP50", *(f"{name}, ms" for name in RUNTIMES.values())),
            latency_rows(results),
        ),
    }


def main() -> None:
    results, text = json.loads(RESULTS.read_bytes()), (page := DOCS / "benchmarks.md").read_text()
    for name, table in tables(results).items():
        text = re.sub(rf"(?<=<!-- {name} -->\n)(\|.*\n)*", table, text)
    page.write_text(text)
    plot(results).savefig(DOCS / "benchmarks.png", dpi=100)
    print(tables(results)["targets"])


if __name__ == "__main__":
    main()
