"""Sorts a source's files into images, labels and descriptions, and detects the format."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lightdet.data.findings import Finding
from lightdet.data.formats import FORMATS, LOADERS, read_label_file
from lightdet.data.formats.base import LabelFile
from lightdet.data.memo import Progress, map_files
from lightdet.data.projects import PROJECT_SUFFIXES, ClassNames, Project, find_projects, is_name_list, outside_roots
from lightdet.data.sources import is_mirrored
from lightdet.data.splits import is_split_list
from lightdet.data.walking import Walker, suffix_of
from lightdet_edge.errors import InputError
from lightdet_edge.images import IMAGE_SUFFIXES


@dataclass
class Survey:
    format: str
    roots: list[str]
    images: dict[str, str]
    """Path → stamp."""
    labels: dict[str, LabelFile]
    doubtful: dict[str, LabelFile]
    """Files with the format's suffix that do not read as labels."""
    projects: list[Project]
    split_lists: list[str]
    names: ClassNames
    one_label_file: bool
    findings: list[Finding]


def survey(
    source: Path, image_folders: Sequence[Path], wanted: str | None, walker: Walker, progress: Progress
) -> Survey:
    """Look through a folder, or round a dataset's own file. `wanted` settles a choice of formats."""
    is_file = source.is_file()
    root, suffix = str(source.parent if is_file else source), source.suffix.lower()
    one_label_file = is_file and suffix in (".json", ".xml")
    if is_file and not one_label_file and suffix not in PROJECT_SUFFIXES:
        raise InputError(f"{source}: give a dataset's folder or zip, or its YAML, JSON or XML file.")
    own = walker.files(str(source) if one_label_file and image_folders else root)

    describing = [] if one_label_file or wanted not in (None, "yolo") else [str(source)] if is_file else own
    projects, faults = find_projects(describing, confined=is_mirrored(source))
    if is_file and not one_label_file:
        if not projects:
            raise faults[0] if faults else InputError(f"{source} has no `names`, so it describes no YOLO dataset.")
        wanted = "yolo"
    has_images = any(suffix_of(path) in IMAGE_SUFFIXES for path in own)
    beyond = outside_roots(projects, root, follow_lists=not (has_images or image_folders or is_mirrored(source)))
    files = {path: stamp for files in (own, *map(walker.files, beyond)) for path, stamp in files.items()}
    searched = [walker.files(str(folder)) for folder in image_folders] or [files]
    images = {path: stamp for found in searched for path, stamp in found.items() if suffix_of(path) in IMAGE_SUFFIXES}

    name_lists = [path for path in files if is_name_list(path)]
    candidates = {path: stamp for path, stamp in files.items() if suffix_of(path) in LOADERS and not is_name_list(path)}
    if one_label_file:
        candidates = {str(source): files[str(source)]}
    parsed = map_files(read_label_file, LabelFile, _without_keypoints(candidates), "Reading labels", progress)
    chosen = _choose_format(source, parsed, wanted)
    if chosen == "yolo" and faults and not projects:
        raise faults[0]

    doubtful = {path: labels for path, labels in parsed.items() if labels.format is None}
    split_lists = [path for path in doubtful if is_split_list(path) and FORMATS[chosen].file_per_image]
    return Survey(
        format=chosen,
        roots=[root, *map(str, image_folders), *beyond],
        images=images,
        labels={path: labels for path, labels in parsed.items() if labels.format == chosen},
        doubtful={path: labels for path, labels in doubtful.items() if suffix_of(path) == FORMATS[chosen].suffix},
        projects=projects if chosen == "yolo" else [],
        split_lists=split_lists,
        names=ClassNames(projects, name_lists) if chosen == "yolo" else ClassNames([], []),
        one_label_file=one_label_file,
        findings=[Finding("warning", str(f.file), f.message, f.line) for f in faults if chosen == "yolo"],
    )


def _without_keypoints(files: dict[str, str]) -> dict[str, str]:
    """The official COCO download labels each image for three tasks; only `instances` is ours."""
    if not any(os.path.basename(path).startswith("instances_") for path in files):
        return files
    others = ("person_keypoints_", "captions_", "stuff_", "panoptic_")
    return {path: stamp for path, stamp in files.items() if not os.path.basename(path).startswith(others)}


def _choose_format(source: Path, parsed: dict[str, LabelFile], wanted: str | None) -> str:
    examples = {labels.format: path for path, labels in reversed(parsed.items()) if labels.format}
    if wanted in examples or (not wanted and len(examples) == 1):
        return wanted or next(iter(examples))
    if not wanted and examples:
        places = "".join(f"\n  {name}: {os.path.dirname(path)}" for name, path in sorted(examples.items()))
        raise InputError(
            f"{source} holds labels in several formats:{places}\n"
            "Give one of these folders (with --images if the images lie elsewhere), or choose with --format."
        )
    for path, labels in parsed.items():
        if labels.problem:
            raise InputError(str(Finding("error", path, *labels.problem)))
    # Text files whose every row is garbled, or that are all empty, are still best explained as YOLO.
    if wanted in (None, "yolo") and any("/labels/" in path and suffix_of(path) == ".txt" for path in parsed):
        return "yolo"
    advice = f"Give the folder that holds both the images and their labels. Formats: {', '.join(FORMATS)}."
    raise InputError(f"{source}: no {wanted or 'known'} labels found. {advice}")
