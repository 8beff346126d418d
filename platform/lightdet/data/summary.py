"""What `data check` reports, and what `submit` checks before it trains."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from lightdet.data.dataset import Counts, Dataset, Split
from lightdet.data.findings import SEVERITIES, Finding, count
from lightdet.data.geometry import object_sizes
from lightdet_edge.card import Layout, Size

TINY_SIDE = 4
"""Input pixels, below which an object is all but lost."""
MANY_TINY = 0.1
RARE_OBJECTS = 10


class SplitSummary(Counts):
    """Here `objects` are those that will be used, and `ignored` regions come on top."""

    backgrounds: int
    polygons: int
    per_class: dict[str, int]


class DataReport(BaseModel):
    format: str
    classes: list[str]
    splits: dict[str, SplitSummary]
    labelled: Counts
    made_val: bool
    content_hash: str
    size: Size
    object_sides: dict[str, float]
    """Percentile → the training objects' shorter side, in input pixels."""
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        """Whether training can go ahead."""
        return all(finding.severity != "error" for finding in self.findings)


def summarise(dataset: Dataset, layout: Layout, source: str) -> DataReport:
    splits = {name: _summarise_split(split, dataset.classes) for name, split in dataset.splits.items()}
    findings, percentiles = list(dataset.about.findings), {}
    if "train" in splits and splits["train"].objects:
        sides = object_sizes(dataset.splits["train"], layout).min(1)
        percentiles = {f"p{rank}": round(float(np.percentile(sides, rank)), 1) for rank in (5, 25, 50, 75, 95)}
        if (share := float((sides < TINY_SIDE).mean())) > MANY_TINY:
            advice = _keeping_tiny(dataset.splits["train"], layout, TINY_SIDE / np.quantile(sides, MANY_TINY / 2))
            message = f"{share:.0%} of the objects shrink below {TINY_SIDE} px at this input size. {advice}"
            findings.append(Finding("warning", source, message))
    if all(finding.severity != "error" for finding in findings):
        findings += _check_classes(splits, dataset.classes, source)
    return DataReport(
        **dataset.about.model_dump(include={"format", "classes", "labelled", "made_val"}),
        splits=splits,
        content_hash=dataset.content_hash,
        size=layout.size,
        object_sides=percentiles,
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
    )


def _summarise_split(split: Split, classes: list[str]) -> SplitSummary:
    used = ~split.ignored
    per_class = np.bincount(split.class_ids[used], minlength=len(classes)).tolist()
    return SplitSummary(
        images=len(split),
        objects=int(used.sum()),
        ignored=int(split.ignored.sum()),
        backgrounds=len(split) - len(np.unique(split.image_ids[used])),
        polygons=int((split.outlined & used).sum()),
        per_class=dict(zip(classes, per_class, strict=True)),
    )


def _check_classes(splits: dict[str, SplitSummary], classes: list[str], source: str) -> Iterator[Finding]:
    if empty := [name for name in ("train", "val") if name not in splits or not splits[name].objects]:
        yield Finding("error", source, f"there are no objects in the {empty[0]} split. Label more images.")
        return
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(name)
        if (number := splits["train"].per_class[name]) < RARE_OBJECTS:
            yield Finding("warning", source, f"the class '{name}' is rare: {count(number, 'training object')}.")
        elif not splits["val"].per_class[name]:
            yield Finding("warning", source, f"the class '{name}' has no objects in val, so it will not be scored.")
    for names in spellings.values():
        if len(names) > 1:
            yield Finding("warning", source, f"the classes {names} differ only in case. data.rename merges them.")


def _keeping_tiny(split: Split, layout: Layout, zoom: float) -> str:
    side = math.ceil(max(layout.size) * zoom / 32) * 32
    frame = np.median(split.sizes, axis=0)
    wanted = frame * (np.array(layout.canvas) / frame).min() * zoom / layout.size
    columns, rows = np.ceil((wanted - layout.tile_overlap) / (1 - layout.tile_overlap)).clip(1).astype(int)
    tiled = f"--size {layout.size[0]}x{layout.size[1]} --set model.tiles={columns}x{rows}"
    ways = [f"--size {side}"] * (side <= 4096) + [tiled] * int(max(columns, rows) <= 8)
    return f"{' or '.join(ways)} would keep them." if ways else "Crop the images to keep them."
