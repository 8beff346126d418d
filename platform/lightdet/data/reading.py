"""Reads one source into sound records, with everything there is to say about it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lightdet.data.checking import Checker, Record
from lightdet.data.dataset import Counts
from lightdet.data.findings import Finding, count
from lightdet.data.inspection import ImageFacts, inspect_image
from lightdet.data.memo import Progress, map_files
from lightdet.data.pairing import Pairing
from lightdet.data.survey import survey
from lightdet.data.walking import Walker
from lightdet.spec.data import DataSpec, clean_class_name


@dataclass
class Reading:
    source: str
    format: str
    classes: list[str]
    records: list[Record]
    findings: list[Finding]
    labelled: Counts


def read_source(
    source: Path, image_folders: Sequence[Path], spec: DataSpec, walker: Walker, progress: Progress
) -> Reading:
    found = survey(source, image_folders, spec.format, walker, progress)
    pairing = Pairing(found, spec)
    stamps = {pair.image: found.images[pair.image] for pair in pairing.pairs}
    facts = map_files(inspect_image, ImageFacts, stamps, "Checking images", progress)
    checker = Checker(found.names, spec.overshoot)
    records = [record for pair in pairing.pairs if (record := checker.check(pair, facts[pair.image]))]

    faults = pairing.faults + checker.faults
    if spec.skip_invalid:
        faults = [replace(fault, severity="warning", message=f"{fault.message} Skipped.") for fault in faults]
    findings = [*faults, *found.findings, *pairing.findings, *checker.findings]
    if passing := [path for path, labels in found.labels.items() if labels.passed_over]:
        total = count(sum(found.labels[path].passed_over for path in passing), "label")
        findings.append(Finding("warning", passing[0], f"{total} not used: points, lines and lanes are no objects."))
    if found.format == "yolo" and not found.names.sources:
        message = "no data.yaml, classes.txt or .names file, so classes are named by number. data.rename names them."
        findings.append(Finding("warning", str(source), message))

    shapes = [shape for labels in found.labels.values() for entry in labels.entries for shape in entry.shapes]
    entries = sum(len(labels.entries) for labels in found.labels.values())
    empty_files = sum(pair.label_file in found.doubtful for pair in pairing.pairs)
    labelled = Counts(images=entries + empty_files, objects=len(shapes), ignored=sum(s.ignored for s in shapes))

    train_first = sorted(found.labels, key=lambda path: "train" not in os.path.relpath(path, source.parent))
    declared = [name for path in train_first for name in found.labels[path].classes]
    for path in dict.fromkeys(filter(None, map(found.names.source_for, train_first))):
        declared += found.names.sources[path]
    used = {shape.name for shape in shapes if isinstance(shape.name, str)}
    used |= {str(shape.name) for record in records for shape in record.shapes if shape.name}
    classes = dict.fromkeys(map(clean_class_name, [*declared, *sorted(used, key=_numbers_in_order)]))
    return Reading(str(source), found.format, list(filter(None, classes)), records, findings, labelled)


def _numbers_in_order(name: str) -> str:
    return name.zfill(12) if name.isdecimal() else clean_class_name(name)
