"""The report that is stored with each model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lightdet.data.cache import FittedImages
from lightdet.evaluation.analysis import NOTHING, Analysis, Verdict
from lightdet.reports.page import Box, Page
from lightdet.spec.model import Blueprint
from lightdet.training.reporting import EpochRecord, Outcome

_PICTURES, _CLASSES_CHARTED, _CLASSES_CONFUSED = 9, 90, 24


def model_page(
    job: str,
    blueprint: Blueprint,
    outcome: Outcome,
    epochs: Sequence[EpochRecord],
    analysis: Analysis,
    by_size: Mapping[str, float | None],
    images: FittedImages,
) -> Page:
    card, metrics = blueprint.card, outcome.metrics
    precision, recall = analysis.curves()[0].at(card.score)
    facts = {"AP": metrics.ap, "AP50": metrics.ap50, "mask AP": metrics.mask_ap, "score threshold": card.score}
    facts |= {"precision there": precision, "recall there": recall}
    page = Page(
        job,
        f"{blueprint.preset} at {card.layout.size[0]}x{card.layout.size[1]}, from epoch {outcome.best_epoch} of "
        f"{outcome.epochs}. Every figure is of boxes on the {metrics.images:,} val images, "
        "and all but AP are at an IoU of 0.5.",
        {name: value for name, value in facts.items() if value is not None},
    )
    _training(page, epochs, analysis, card.score)
    _classes(page, analysis, metrics.per_class, card.score)
    shipped = analysis.above(card.score)
    page.section(
        "Errors",
        "At the threshold. An object found with a wrong class, or an IoU from 0.1 to 0.5, is not also missed.",
    )
    page.bars(shipped.errors())
    _confusion(page, shipped)
    page.section("AP by object size", "Small is under 32x32 and large over 96x96, in the original image's pixels.")
    page.bars(by_size, top=1)
    _worst_images(page, shipped, images)
    _suspect_labels(page, shipped, images)
    return page


def _training(page: Page, epochs: Sequence[EpochRecord], analysis: Analysis, score: float) -> None:
    page.section("Training", "Unless the job sets model.score, the threshold with the best F1 is the model's default.")
    numbers, scored = [each.epoch for each in epochs], [(each.epoch, each.metrics) for each in epochs if each.metrics]
    page.chart("Loss", "epoch", {name: (numbers, [each.losses[name] for each in epochs]) for name in epochs[0].losses})
    validated = [epoch for epoch, _ in scored]
    page.chart(
        "Val AP", "epoch", {key.upper(): (validated, [getattr(m, key) for _, m in scored]) for key in ("ap", "ap50")}
    )
    curve = analysis.curves()[0]
    lines = {"F1": curve.f1, "precision": curve.precision, "recall": curve.recall}
    mark = (score, curve.f1[curve.scores >= score][-1]) if (curve.scores >= score).any() else None
    page.chart("By threshold", "score", {name: (curve.scores, ys) for name, ys in lines.items()}, unit=True, mark=mark)


def _classes(page: Page, analysis: Analysis, aps: Mapping[str, float | None], score: float) -> None:
    page.section("Classes", "Worst first. Each curve is precision against recall, and the ring is the threshold.")
    rows = zip(analysis.classes, analysis.objects_by_class().tolist(), analysis.curves()[1], strict=True)
    ranked = sorted(rows, key=lambda row: (not row[1], aps[row[0]] or 0))
    page.table(
        ("class", "objects", "AP", "precision", "recall"),
        [
            (name, objects, aps[name], curve.at(score)[0], curve.at(score)[1] if objects else None)
            for name, objects, curve in ranked
        ],
    )
    for name, _, curve in [row for row in ranked if row[1]][:_CLASSES_CHARTED]:
        mark = curve.at(score)[::-1] if curve.at(score)[0] is not None else None
        page.chart(name, "recall", {name: (curve.recall, curve.precision)}, unit=True, mark=mark)


def _confusion(page: Page, analysis: Analysis) -> None:
    counts, confused = analysis.confusion(), Counter(dict.fromkeys(range(len(analysis.classes)), 0))
    for pair, number in counts.items():
        confused.update({side: number for side in pair if side != NOTHING and pair[0] != pair[1]})
    shown = sorted(side for side, _ in confused.most_common(_CLASSES_CONFUSED))
    rest = ["(other classes)"] * (len(shown) < len(analysis.classes))
    names = [*(analysis.classes[side] for side in shown), *rest, "(nothing)"]
    places, table = {side: place for place, side in enumerate(shown)} | {NOTHING: -1}, np.zeros((len(names),) * 2, int)
    for (labelled, predicted), number in counts.items():
        table[places.get(labelled, -2), places.get(predicted, -2)] += number
    page.section(
        "Confusion", "Rows are labels, and columns are predictions. An object seen as two classes counts twice."
    )
    page.matrix(names, table)


def _name_of(images: FittedImages, place: int) -> str:
    """A cluster knows an image only by its content."""
    return Path(images.split.files[place]).name or f"SHA-256 {images.split.digests[place][:12]}"


def _worst_images(page: Page, analysis: Analysis, images: FittedImages) -> None:
    worst = analysis.worst_images(_PICTURES)
    key = {"truth": "label", "missed": "missed label", "correct": "correct", "wrong": "wrong"}
    page.section(
        "The worst images",
        "At the size that the model sees." if worst else "No image has an error.",
        key=key if worst else None,
    )
    for place, errors in worst:
        sample, judged = analysis.split[place], analysis.images[place]
        missed = judged.missed(sample)
        boxes = [
            Box(box, "truth") for box in np.delete(sample.boxes, [*missed, *np.flatnonzero(sample.ignored)], 0).tolist()
        ]
        boxes += [Box(box, "correct") for box in judged.found.boxes[judged.verdicts == Verdict.CORRECT].tolist()]
        faults = [
            Box(judged.found.boxes[row].tolist(), "wrong", judged.found.labels[row])
            for row in np.flatnonzero(judged.wrong)
        ]
        faults += [Box(sample.boxes[row].tolist(), "missed", analysis.classes[sample.class_ids[row]]) for row in missed]
        boxes += _legible(faults, sample.size[0])
        kinds = Counter(str(Verdict(verdict)) for verdict in judged.verdicts[judged.wrong]) + Counter(
            missed=len(missed)
        )
        summary = ", ".join(f"{number} {kind}" for kind, number in kinds.most_common())
        page.picture(
            images[place],
            sample.size,
            boxes,
            _name_of(images, place),
            f"{errors} errors: {summary}." if errors > 1 else f"{summary}.",
        )


def _legible(boxes: Sequence[Box], width: int) -> Iterator[Box]:
    """Without the captions that would lie on an earlier one."""
    written: list[Sequence[float]] = []
    for box in boxes:
        if any(abs(box.xyxy[0] - x) < width / 5 and abs(box.xyxy[1] - y) < width / 25 for x, y in written):
            yield box._replace(caption="")
        else:
            written.append(box.xyxy[:2])
            yield box


def _suspect_labels(page: Page, analysis: Analysis, images: FittedImages) -> None:
    suspects = analysis.suspect_labels(_PICTURES)
    page.section(
        "Likely labelling mistakes",
        "The model contradicts these labels, more surely than it makes a quarter of its hits. It may be wrong."
        if suspects
        else "The model contradicts no label with any confidence.",
        key={"truth": "label", "wrong": "what the model sees"} if suspects else None,
    )
    for place, row in suspects:
        sample, (found, _, objects) = analysis.split[place], analysis.images[place]
        seen = f"{found.labels[row]} {found.scores[row]:.2f}"
        label = (
            "has no label"
            if objects[row] == NOTHING
            else f"is labelled {analysis.classes[sample.class_ids[objects[row]]]}"
        )
        boxes = [*(Box(box, "truth") for box in sample.boxes.tolist()), Box(found.boxes[row].tolist(), "wrong", seen)]
        page.picture(images[place], sample.size, boxes, _name_of(images, place), f"It sees {seen}, which {label}.")
