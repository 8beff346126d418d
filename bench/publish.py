"""Turns the results of `side_by_side.py` into the tables and plots of docs/benchmarks.md."""

import json
import re
from collections.abc import Iterator
from functools import partial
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
Row = list[str]


def _row(measure: str, ours: str, peer: str, target: str, is_met: bool, ratio: str = "") -> Row:
    return [measure, ours, peer, ratio, target, "met" if is_met else "**missed**"]


def _ratio(measure: str, ours: float, peer: float, target: int, digits: int, *, less_is_better: bool = False) -> Row:
    ratio, shown = peer / ours if less_is_better else ours / peer, (f"{value:,.{digits}f}" for value in (ours, peer))
    return _row(measure, *shown, f"{target}×", ratio >= target, f"{ratio:.1f}×")


def _fastest(run: Results) -> dict[str, float]:
    return min((run[runtime] for runtime in RUNTIMES), key=lambda times: times["call"])


def _race(dataset: str, race: Results) -> Iterator[Row]:
    peer, full, target = race["peer"], race["ours"][-1], AP_TARGETS[dataset]
    measure, ap, peer_ap = f"seconds to the peer's ten-minute AP, `{dataset}`", full["val"]["ap"], peer["val"]["ap"]
    if first := next((run for run in race["ours"] if run["val"]["ap"] >= peer_ap), None):
        yield _ratio(measure, first["seconds"], peer["seconds"], 5, 0, less_is_better=True)
    else:
        yield _row(measure, "not reached", f"{peer['seconds']:.0f}", "5×", False)
    yield _row(f"AP in ten minutes, `{dataset}`", f"{ap:.3f}", f"{peer_ap:.3f}", f"{target:.2f}", ap >= target)
    share = (full["between_steps_seconds"] + full["beside_seconds"]) / full["seconds"]
    yield _row(f"validation, checkpoints and tracking, `{dataset}`", f"{share:.1%}", "", "under 10%", share < 0.1)


def _best_preset(run: Results) -> Iterator[Row]:
    measure, ap50 = f"AP50 of `{run['preset']}` in {run['seconds'] / 60:.0f} minutes, `aquarium`", run["val"]["ap50"]
    yield _row(measure, f"{ap50:.3f}", "0.79, published", "0.79", ap50 >= 0.79)


def _latency(runs: Results) -> Iterator[Row]:
    peer = runs["YOLO26n"]
    for name in (name for name in runs if name.startswith("lightdet-n")):
        ours, measure = _fastest(runs[name]), f"ms from image to boxes, {name} against YOLO26n"
        row = _ratio(measure, ours["call"], _fastest(peer)["call"], 4, 2, less_is_better=True)
        yield row if runs[name]["val"]["ap"] >= peer["val"]["ap"] else [*row[:-1], "**missed**: its AP is lower"]
        share = 1 - ours["graph"] / ours["call"]
        yield _row("pre- and post-processing's share of that", f"{share:.0%}", "", "under 20%", share < 0.2)


def _speed(measure: str, target: int, speeds: dict[str, float]) -> Iterator[Row]:
    """Against the peer's best variant."""
    peer = max(speed for name, speed in speeds.items() if name.startswith("peer"))
    yield _ratio(measure, speeds["ours"], peer, target, 1)
    if "ours_unfrozen" in speeds:
        yield _ratio("the same, with every layer learning", speeds["ours_unfrozen"], peer, target, 1)


def _memory(peaks: dict[str, float]) -> Iterator[Row]:
    (few, low), (many, high) = peaks.items()
    measure = f"peak GB of a job, with {int(few):,} and {int(many):,} images"
    yield _row(measure, f"{low}, {high}", "", "under 6, within 10%", max(low, high) < 6 and high < 1.1 * low)


TARGETS = {
    **{dataset: partial(_race, dataset) for dataset in AP_TARGETS},
    "best_preset": _best_preset,
    "latency": _latency,
    "throughput": partial(_speed, "training images/s, against YOLO11n", 4),
    "loading": partial(_speed, "loader images/s on one core, mosaic on", 3),
    "ssdlite_step": partial(_speed, "SSDLite step, images/s, against torchvision", 2),
    "memory": _memory,
}


def target_rows(results: Results) -> Iterator[Row]:
    for part, rows in TARGETS.items():
        yield from rows(results[part]) if part in results else [[f"`{part}`", "", "", "", "", "not measured"]]


def _scores(run: Results, split: str) -> str:
    return "{ap:.3f} / {ap50:.3f}".format(**run[split]) if split in run else ""


def run_rows(results: Results) -> list[Row]:
    runs = []
    for dataset in filter(results.get, AP_TARGETS):
        runs += [(dataset, "the peer", results[dataset]["peer"])]
        runs += [(dataset, "`lightdet-n`", run) for run in results[dataset]["ours"]]
    if best := results.get("best_preset"):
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


def latency_rows(results: Results) -> list[Row]:
    return [
        [name, f"{run['seconds']:.0f}", _scores(run, "val"), *(f"{run[runtime]['call']:.2f}" for runtime in RUNTIMES)]
        for name, run in results.get("latency", {}).items()
    ]


def plot(results: Results) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    datasets = list(filter(results.get, AP_TARGETS))
    *against_time, against_latency = figure.subplots(1, len(datasets) + 1, squeeze=False)[0]
    for axes, dataset in zip(against_time, datasets, strict=True):
        ours, peer = results[dataset]["ours"], results[dataset]["peer"]
        axes.plot(
            [run["seconds"] for run in ours], [run["val"]["ap"] for run in ours], "o-", color=OURS, label="lightdet-n"
        )
        axes.plot(peer["seconds"], peer["val"]["ap"], "s", color=PEER, label="the peer")
        axes.axhline(peer["val"]["ap"], color=PEER, linestyle=":")
        axes.set(title=dataset, xlabel="seconds for the whole command", ylabel="AP on val", xlim=(0, None))
        axes.legend(loc="lower right", frameon=False)
    for name, run in results.get("latency", {}).items():
        point, is_ours = (_fastest(run)["call"], run["val"]["ap"]), name.startswith("lightdet")
        against_latency.plot(*point, "o" if is_ours else "s", color=OURS if is_ours else PEER)
        against_latency.annotate(name.removeprefix("lightdet-"), point, (6, -10), textcoords="offset points")
    against_latency.margins(0.2)
    against_latency.set(title="bccd", xlabel="ms from image to boxes", ylabel="AP on val", xlim=(0, None))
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
