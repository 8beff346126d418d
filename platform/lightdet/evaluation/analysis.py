"""What a model gets wrong, object by object, at an IoU of 0.5 (after Bolya et al., TIDE)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightdet.data.dataset import ANY_CLASS, Sample, Split
from lightdet_edge.detections import Detections

HIT_IOU, NEAR_IOU = 0.5, 0.1
SCORE_RANGE = (0.05, 0.95)
"""For a default threshold. Outside it, the model has learnt too little for its F1 to mean much."""
NOTHING = -1


class Verdict(IntEnum):
    CORRECT = 0
    WRONG_CLASS = 1
    BADLY_PLACED = 2
    DUPLICATE = 3
    BACKGROUND = 4
    IGNORED = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Judged(NamedTuple):
    """One image's detections, best first, so that a higher threshold only drops some from the end."""

    found: Detections
    verdicts: NDArray[np.intp]
    objects: NDArray[np.intp]
    """The object that each is about, or `NOTHING`."""

    def above(self, score: float) -> "Judged":
        found = self.found.above([score] * len(self.found.classes))
        return Judged(found, self.verdicts[: len(found)], self.objects[: len(found)])

    def missed(self, sample: Sample) -> NDArray[np.intp]:
        """The objects that no detection is about, rightly or wrongly."""
        return np.setdiff1d(np.flatnonzero(~sample.ignored), self.objects)

    @property
    def wrong(self) -> NDArray[np.bool_]:
        return (self.verdicts != Verdict.CORRECT) & (self.verdicts != Verdict.IGNORED)


def judge_image(sample: Sample, found: Detections) -> Judged:
    """The detections must have the sample's classes."""
    sides = np.minimum(found.boxes[:, None, 2:], sample.boxes[:, 2:]) - np.maximum(
        found.boxes[:, None, :2], sample.boxes[:, :2]
    )
    shared, (own, theirs) = sides.clip(0).prod(2), ((b[:, 2:] - b[:, :2]).prod(1) for b in (found.boxes, sample.boxes))
    iou = shared / (own[:, None] + theirs - shared + 1e-9) * ~sample.ignored
    same = (found.class_ids[:, None] == sample.class_ids) | (sample.class_ids == ANY_CLASS)
    in_region = ((shared >= HIT_IOU * own[:, None]) & same & sample.ignored).any(1)
    verdicts, objects = np.where(in_region, Verdict.IGNORED, Verdict.BACKGROUND), np.full(len(found), NOTHING)
    free = np.ones(len(sample.boxes), bool)
    for row in np.flatnonzero((iou >= NEAR_IOU).any(1)):
        for verdict, candidates, least in (
            (Verdict.CORRECT, same[row] & free, HIT_IOU),
            (Verdict.DUPLICATE, same[row], HIT_IOU),
            (Verdict.WRONG_CLASS, ~same[row], HIT_IOU),
            (Verdict.BADLY_PLACED, same[row], NEAR_IOU),
        )[: 1 if in_region[row] else None]:
            if (overlaps := iou[row] * candidates).max() >= least:
                verdicts[row], objects[row] = verdict, overlaps.argmax()
                free[objects[row]] &= verdict != Verdict.CORRECT
                break
    return Judged(found, verdicts, objects)


class Curve(NamedTuple):
    """At each detection's score, from the highest down."""

    scores: NDArray[np.float32]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.precision * self.recall / (self.precision + self.recall + 1e-12)

    def at(self, score: float) -> tuple[float | None, float]:
        """Precision, which is None if nothing is detected, and recall."""
        kept = int((self.scores >= score).sum())
        return (float(self.precision[kept - 1]), float(self.recall[kept - 1])) if kept else (None, 0.0)


@dataclass(frozen=True)
class Analysis:
    split: Split
    classes: Sequence[str]
    images: list[Judged]

    @classmethod
    def of(cls, split: Split, detections: Sequence[Detections]) -> "Analysis":
        classes = detections[0].classes
        kept = (each.above([SCORE_RANGE[0] / 2] * len(classes)) for each in detections)
        return cls(split, classes, list(map(judge_image, split, kept)))

    def curves(self) -> tuple[Curve, list[Curve]]:
        """Of all classes together, and of each."""
        scores, class_ids = (
            np.concatenate([getattr(i.found, key) for i in self.images]) for key in ("scores", "class_ids")
        )
        verdicts, objects = np.concatenate([image.verdicts for image in self.images]), self.objects_by_class()
        order = np.argsort(-scores, kind="stable")
        order = order[verdicts[order] != Verdict.IGNORED]

        def curve(rows: NDArray[np.intp], total: int | np.intp) -> Curve:
            hits = np.cumsum(verdicts[rows] == Verdict.CORRECT)
            return Curve(scores[rows], hits / np.arange(1, len(rows) + 1), hits / max(total, 1))

        return curve(order, objects.sum()), [curve(order[class_ids[order] == i], n) for i, n in enumerate(objects)]

    def objects_by_class(self) -> NDArray[np.intp]:
        return np.bincount(self.split.class_ids[~self.split.ignored], minlength=len(self.classes))

    def best_score(self) -> float | None:
        """The threshold with the best F1 over all objects. None if nothing was found."""
        curve = self.curves()[0]
        if not curve.recall.any():
            return None
        # Halfway to the next score, so that a runtime's rounding moves neither across it.
        best = int(curve.f1.argmax())
        return round(float(np.clip(np.append(curve.scores, 0)[best : best + 2].mean(), *SCORE_RANGE)), 3)

    def above(self, score: float) -> "Analysis":
        return Analysis(self.split, self.classes, [image.above(score) for image in self.images])

    def errors(self) -> dict[str, int]:
        counts = np.bincount(np.concatenate([image.verdicts for image in self.images]), minlength=len(Verdict))
        missed = sum(len(image.missed(sample)) for image, sample in zip(self.images, self.split, strict=True))
        return {"missed": missed} | {str(verdict): int(counts[verdict]) for verdict in list(Verdict)[1:-1]}

    def confusion(self) -> Counter[tuple[int, int]]:
        """By labelled class and predicted class, either of which may be `NOTHING`."""
        counts: Counter[tuple[int, int]] = Counter()
        for image, sample in zip(self.images, self.split, strict=True):
            on_object, counted = image.verdicts <= Verdict.WRONG_CLASS, image.verdicts != Verdict.IGNORED
            labelled = np.append(sample.class_ids, NOTHING)[np.where(on_object, image.objects, NOTHING)]
            counts.update(zip(labelled[counted].tolist(), image.found.class_ids[counted].tolist(), strict=True))
            unseen = np.setdiff1d(np.flatnonzero(~sample.ignored), image.objects[on_object])
            counts.update((class_id, NOTHING) for class_id in sample.class_ids[unseen].tolist())
        return counts

    def worst_images(self, most: int) -> list[tuple[int, int]]:
        """Their places, with their numbers of errors."""
        errors = [int(i.wrong.sum()) + len(i.missed(s)) for i, s in zip(self.images, self.split, strict=True)]
        return [(place, errors[place]) for place in np.argsort(errors, kind="stable")[::-1][:most] if errors[place]]

    def suspect_labels(self, most: int) -> list[tuple[int, int]]:
        """Images and rows where the labels are contradicted as surely as a typical object is found."""
        hits = np.concatenate([image.found.scores[image.verdicts == Verdict.CORRECT] for image in self.images])
        sure, suspects = np.quantile(hits, 0.25) if len(hits) else np.inf, []
        for place, image in enumerate(self.images):
            is_doubted = ~np.isin(image.objects, image.objects[image.verdicts == Verdict.CORRECT])
            disagrees = (image.verdicts == Verdict.BACKGROUND) | ((image.verdicts == Verdict.WRONG_CLASS) & is_doubted)
            suspects += [
                (image.found.scores[row], place, row)
                for row in np.flatnonzero(disagrees & (image.found.scores >= sure))
            ]
        surest = {place: int(row) for _, place, row in sorted(suspects)}  # One for each image.
        return sorted(surest.items(), key=lambda pair: -self.images[pair[0]].found.scores[pair[1]])[:most]
