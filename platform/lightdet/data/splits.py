"""Which split a dataset's own lists and folders give each image."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from lightdet.data.findings import Finding, count
from lightdet.data.matching import ImageFinder
from lightdet.data.naming import split_named
from lightdet.data.projects import Project, read_lines


def is_split_list(path: str) -> bool:
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    return suffix == ".txt" and split_named(stem) is not None


def declared_splits(
    projects: Sequence[Project], lists: Iterable[str], images: Collection[str], finder: ImageFinder
) -> tuple[dict[str, str], list[Finding]]:
    """Image → split, for the images that a project or a list such as `train.txt` names."""
    places: dict[str, list[str]] = defaultdict(list)
    findings = []
    for project in projects:
        for split, entries in project.splits.items():
            places[split] += entries
        for split, entry in project.lost:
            findings.append(Finding("warning", project.file, f"the {split} path '{entry}' does not exist."))
    taken = {place for entries in places.values() for place in entries}
    for split, entries in _loose_lists(path for path in lists if path not in taken).items():
        places.setdefault(split, entries)

    members: dict[str, set[str]] = defaultdict(set)
    for split, entries in places.items():
        for place in entries:
            if os.path.isdir(place):
                members[split].update(image for image in images if image.startswith(f"{place}/"))
                continue
            lost = []
            for line in read_lines(place):
                found = finder.find(line, place)
                members[split].update(found)
                lost += [] if found else [line]
            if lost:
                message = f"it lists {count(len(lost), 'image')} that cannot be found, such as '{lost[0]}'."
                findings.append(Finding("warning", place, message))

    for split, twin in (("test", "val"), ("test", "train"), ("val", "train")):
        if members[split] and members[split] == members[twin]:
            findings.append(Finding("info", places[split][0], f"{split} repeats {twin}, so it is no split of its own."))
            members[split] = set()
    assigned: dict[str, str] = {}
    for split in ("val", "test", "train"):
        if shared := members[split] & assigned.keys():
            message = f"{count(len(shared), 'image')} of {split} also in another split, left out of {split}."
            findings.append(Finding("warning", min(shared), message))
        assigned |= dict.fromkeys(members[split] - shared, split)
    return assigned, findings


def _loose_lists(paths: Iterable[str]) -> dict[str, list[str]]:
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[os.path.dirname(path)].append(path)
    lists = defaultdict(list)
    for folder, found in by_folder.items():
        # VOC's Segmentation, Layout and Action lists are for other tasks.
        if os.path.basename(folder) != "Main" and os.path.join(os.path.dirname(folder), "Main") in by_folder:
            continue
        stems = {os.path.basename(path).lower()[:-4]: path for path in found}
        if {"train", "val"} <= stems.keys():
            stems.pop("trainval", None)
        elif "trainval" in stems:
            stems.pop("train", None)
        for stem, path in stems.items():
            lists[str(split_named(stem))].append(path)
    return lists
