"""Commands' results, as HTML pages."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightdet.fleet.gate import Refused, Verdict, shown
from lightdet.reports.page import Marked, Page
from lightdet.reports.trials import trial_table
from lightdet.spec.documents import FilePath, checked_suffix
from lightdet_edge.files import write_atomically

if TYPE_CHECKING:
    from lightdet.api.comparison import Comparison
    from lightdet.api.promotion import Promoted
    from lightdet.api.rollouts import FleetStatus
    from lightdet.api.training import Tuned
    from lightdet.data.summary import DataReport

_TONES = dict.fromkeys(("healthy", "ok", "better", "completed"), "good")
_TONES |= dict.fromkeys(("failed", "error", "worse"), "bad") | dict.fromkeys(("blocked", "silent", "warning"), "wary")


def write_page(result: DataReport | Tuned | Promoted | Refused | FleetStatus | Comparison, out: FilePath) -> Path:
    """Save what `check_data`, `tune`, `promote`, `fleet_status` or `compare_models` gave, or a gate's refusal."""
    if type(result).__name__ not in _PAGES:
        raise TypeError(f"There is no page for a {type(result).__name__}. `save_report` gives a model's.")
    write_atomically(path := checked_suffix(out, ".html"), _PAGES[type(result).__name__](result).to_bytes())
    return path


def _marked(word: str) -> Marked:
    return Marked(word, _TONES.get(word, ""))


def _data_page(report: DataReport) -> Page:
    facts = {f"images in {name}": split.images for name, split in report.splits.items()}
    verdict = "Training can go ahead." if report.ok else "Training cannot go ahead until its errors are mended."
    page = Page(
        f"A {report.format} dataset",
        verdict,
        facts | {"classes": len(report.classes), "labels": report.labelled.objects},
    )
    page.section("Findings", "" if report.findings else "There are none.")
    page.table(
        ("", "file", ""),
        [(_marked(f.severity), f"{f.file}:{f.line}" if f.line else f.file, f.message) for f in report.findings],
    )
    page.section("Objects by class", "The bars are of the training split.")
    if train := report.splits.get("train"):
        page.bars(dict(sorted(train.per_class.items(), key=lambda item: -item[1])))
    page.table(
        ("class", *report.splits), [(n, *(s.per_class[n] for s in report.splits.values())) for n in report.classes]
    )
    page.section("Object sizes", f"Percentiles of the shorter side, in pixels at {report.size[0]}x{report.size[1]}.")
    page.bars({rank: round(side) for rank, side in report.object_sides.items()})
    return page


def _search_page(tuned: Tuned) -> Page:
    facts = {"trials": len(tuned.trials), "val AP": tuned.metrics.ap} | (
        {"test AP": tuned.test.ap} if tuned.test else {}
    )
    page = Page(tuned.job, f"{tuned.verdict} It was trained in full, and is {tuned.model}.", facts)
    page.section("Trials", "Those that ran further come first. Stopped ones had a third of the training.")
    headings, rows = trial_table(sorted(tuned.trials, key=lambda trial: trial.standing, reverse=True))
    page.table(headings, [(row[0], _marked(str(row[1])), *row[2:]) for row in rows])
    page.table(("trial", "error"), [(trial.number, trial.error) for trial in tuned.trials if trial.error])
    page.section("Plots")
    for path in tuned.plots:
        page.plot(path.read_bytes(), path.stem)
    return page


def _gate(page: Page, verdicts: list[Verdict]) -> Page:
    words = {True: "ok", False: "failed", None: "not measured"}
    for verdict in sorted(verdicts, key=lambda each: not each.chosen):
        notes = ["Passed over."] * (not verdict.chosen) + [
            "It could not run here, so its graph was simulated."
        ] * verdict.simulated
        page.section(f"{verdict.target} in {verdict.precision}", " ".join(notes))
        rows = [
            (_marked(words[check.passed]), check.check, shown(check.value), check.limit) for check in verdict.checks
        ]
        page.table(("", "check", "value", "limit"), rows)
    return page


def _promotion_page(promoted: Promoted) -> Page:
    overridden = f" The gate was overridden: {promoted.override}" if promoted.override else ""
    facts = {"model": promoted.model, "fleet": promoted.fleet, "rolled out": f"{promoted.percent or 100:g}%"}
    page = Page(promoted.release, f"Published and signed.{overridden}", facts)
    page.section("Artifacts")
    rows = [(a.target, a.precision, a.ap, a.p95_ms, f"{a.size / 1e6:.1f}", a.sha256[:12]) for a in promoted.artifacts]
    page.table(("target", "precision", "AP", "p95, ms", "MB", "SHA-256"), rows)
    return _gate(page, promoted.gate)


def _refusal_page(refusal: Refused) -> Page:
    failures = sum(len(verdict.failures) for verdict in refusal.verdicts if verdict.chosen)
    return _gate(
        Page(f"The gate refuses {refusal.model}", "Nothing was published.", {"failed checks": failures}),
        refusal.verdicts,
    )


def _fleet_page(status: FleetStatus) -> Page:
    page = Page(status.fleet, " ".join(status.summary), status.counts or {"devices": 0})
    page.section("Releases", "Devices, by what they last reported.")
    page.bars(status.running)
    page.section("Devices", "Worst first.")
    rows = [
        (
            each.device,
            _marked(each.health),
            "yes" * each.in_rollout,
            each.release,
            each.target,
            None if each.age_seconds is None else round(each.age_seconds),
            *((each.usage.frames, each.usage.errors, each.usage.p50_ms) if each.usage else [None] * 3),
            each.reason or "",
        )
        for each in status.devices
    ]
    page.table(("device", "health", "in rollout", "release", "target", "age, s", "frames", "errors", "ms", ""), rows)
    return page


def _comparison_page(comparison: Comparison) -> Page:
    lead = f"Box AP on the same {comparison.images:,} images. Each difference is from {comparison.models[0]}."
    page = Page(
        " and ".join(comparison.models),
        lead,
        dict(zip(comparison.models, (s.ap for s in comparison.overall), strict=True)),
    )
    for place, model in enumerate(comparison.models[1:], 1):
        page.section(model, "The interval holds 95% of the differences over resamples of the images.")
        rows = [
            (
                name,
                scores[0].ap,
                own.ap,
                f"{own.difference:+.3f}",
                f"{own.low:+.3f} to {own.high:+.3f}",
                _marked(own.verdict),
            )
            for name, scores in comparison.rows
            for own in [scores[place]]
        ]
        page.table(("class", "first", "this", "change", "interval", ""), rows)
    return page


# By name, so that writing one page imports no other command.
_PAGES: dict[str, Callable[[Any], Page]] = {
    "DataReport": _data_page,
    "Tuned": _search_page,
    "Promoted": _promotion_page,
    "Refused": _refusal_page,
    "FleetStatus": _fleet_page,
    "Comparison": _comparison_page,
}
