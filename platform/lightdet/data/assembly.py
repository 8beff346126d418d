"""Readings become one `Dataset`: classes matched by name, a val split where needed, and leaks reported."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lightdet.data.checking import Record
from lightdet.data.dataset import ANY_CLASS, SPLITS, About, Counts, Dataset, Sample, Split
from lightdet.data.duplicates import look_alike_groups
from lightdet.data.findings import Finding, count
from lightdet.data.holdout import hold_out
from lightdet.data.reading import Reading
from lightdet.spec.data import DataSpec
from lightdet_edge.errors import refuse, suggestion


def assemble(readings: Sequence[Reading], spec: DataSpec, *, make_val: bool) -> Dataset:
    classes, class_ids = _class_table([name for reading in readings for name in reading.classes], spec)
    findings = [finding for reading in readings for finding in reading.findings]
    # Sorted by content, so that names of files change neither the hash nor the training order.
    by_file = {record.file: record for reading in readings for record in reading.records}
    records = sorted(by_file.values(), key=lambda record: (record.facts.digest, record.file))
    looks = look_alike_groups([record.facts.look for record in records]).tolist() if records else []
    groups = {record.file: group for record, group in zip(records, looks, strict=True)}

    notes = list(_make_val(readings, records, groups, spec.val_fraction)) if make_val else []
    findings += [*notes, *_duplicates(records, groups)]
    splits = {name: Split.of(_sample(r, class_ids) for r in records if r.split == name) for name in SPLITS}
    about = About(
        format="+".join(dict.fromkeys(reading.format for reading in readings)),
        classes=classes,
        findings=findings,
        labelled=Counts(**{key: sum(getattr(r.labelled, key) for r in readings) for key in Counts.model_fields}),
        made_val=bool(notes),
    )
    return Dataset(about, {name: split for name, split in splits.items() if len(split)})


def _class_table(found: Sequence[str], spec: DataSpec) -> tuple[list[str], dict[str | int | None, int]]:
    """The final class names, and each found name's position among them. Unselected names have none."""
    renamed = {name: spec.rename.get(name, name) for name in found}
    problems = [f"data.rename: no class '{n}'. {suggestion(n, renamed)}" for n in spec.rename if n not in renamed]
    available = dict.fromkeys(renamed.values())
    classes = list(dict.fromkeys(spec.classes or available))
    problems += [f"data.classes: no class '{n}'. {suggestion(n, available)}" for n in classes if n not in available]
    if problems:
        raise refuse("The choice of classes", problems)
    position = {name: index for index, name in enumerate(classes)}
    return classes, {None: ANY_CLASS, **{old: position[new] for old, new in renamed.items() if new in position}}


def _sample(record: Record, class_ids: dict[str | int | None, int]) -> Sample:
    shapes, size = [shape for shape in record.shapes if shape.name in class_ids], record.facts.size
    return Sample(
        record.file,
        record.facts.digest,
        size,
        np.array([shape.box for shape in shapes], np.float32).reshape(-1, 4),
        np.array([class_ids[shape.name] for shape in shapes], np.int32),
        np.array([shape.ignored for shape in shapes], bool),
        [[np.reshape(part, (-1, 2)).clip(0, size).astype(np.float32) for part in shape.parts] for shape in shapes],
    )


def _make_val(
    readings: Sequence[Reading], records: Sequence[Record], groups: dict[str, int], fraction: float
) -> Iterator[Finding]:
    present = {record.split for record in records}
    if len(present) == 1:  # A lone split is the whole dataset, whatever its folder is called.
        for record in records:
            record.split = "train"
    # A source with no train split of its own was given to be another's val or test.
    if any({record.split for record in reading.records} == {"val"} for reading in readings):
        return
    for reading in readings:
        pool = [record for record in reading.records if record.split == "train"]
        if not pool or any(record.split == "val" for record in reading.records):
            continue
        chosen = hold_out([record.facts.digest for record in pool], [groups[record.file] for record in pool], fraction)
        for record, is_val in zip(pool, chosen, strict=True):
            record.split = "val" if is_val else "train"
        message = (
            f"no val split, so {sum(chosen):,} of {count(len(pool), 'image')} are held out for validation. "
            "Near-duplicates stay together, and no image moves as the dataset grows."
        )
        yield Finding("info", reading.source, message)


def _duplicates(records: Sequence[Record], groups: dict[str, int]) -> Iterator[Finding]:
    first_copy: dict[str, dict[str, Record]] = defaultdict(dict)
    first_alike: dict[int, dict[str, Record]] = defaultdict(dict)
    repeats = []
    for record in records:
        if first_copy[record.facts.digest].setdefault(record.split, record) is not record:
            repeats.append(record)
        first_alike[groups[record.file]].setdefault(record.split, record)
    for record in records:
        for earlier in SPLITS[: SPLITS.index(record.split)]:
            copy = first_copy[record.facts.digest].get(earlier)
            if other := copy or first_alike[groups[record.file]].get(earlier):
                kind = "duplicate" if copy else "near-duplicate"
                message = f"this {record.split} image is a {kind} of {other.file} in {earlier}, which flatters AP."
                yield Finding("warning", record.file, message)
                break
    if repeats:
        message = f"{count(len(repeats), 'duplicate')} within a split, such as this image. All are used."
        yield Finding("info", repeats[0].file, message)
