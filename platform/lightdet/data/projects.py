"""The files that describe a YOLO dataset: Ultralytics' YAML, Darknet's .data, and lists of class names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightdet.data.naming import folded, split_named
from lightdet.data.walking import suffix_of
from lightdet.spec.documents import DocumentError, read_text, read_yaml

PROJECT_SUFFIXES = (".yaml", ".yml", ".data")
_NAME_LISTS = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")


@dataclass
class Project:
    file: str
    names: list[str] = field(default_factory=list)
    splits: dict[str, list[str]] = field(default_factory=dict)
    """Split → image folders and list files."""
    lost: list[tuple[str, str]] = field(default_factory=list)
    """The split and path of each entry that leads nowhere."""


def is_name_list(path: str) -> bool:
    return suffix_of(path) == ".names" or os.path.basename(path).lower() in _NAME_LISTS


def read_lines(path: str) -> list[str]:
    return [stripped for line in read_text(path).splitlines() if (stripped := line.strip())]


def find_projects(files: Iterable[str], *, confined: bool) -> tuple[list[Project], list[DocumentError]]:
    """Read the one describing file of each folder. Also returns the faults of those that could not be read.

    Args:
        confined: never follow a path out of the describing file's folder.
    """
    by_folder, faults = defaultdict(list), []
    for path in files:
        if suffix_of(path) in PROJECT_SUFFIXES:
            try:
                if project := _read_project(path, confined):
                    by_folder[os.path.dirname(path)].append(project)
            except DocumentError as error:
                faults.append(DocumentError(error.message, error.line, error.file or path))
    projects = []
    for found in by_folder.values():
        found = [project for project in found if os.path.basename(project.file) == "data.yaml"] or found
        if other := next((p for p in found if (p.names, p.splits) != (found[0].names, found[0].splits)), None):
            message = f"{other.file} describes this dataset differently. Give the one to use with --data."
            faults.append(DocumentError(message, file=found[0].file))
        else:
            projects.append(found[0])
    return projects, faults


def _read_project(path: str, confined: bool) -> Project | None:
    folder = os.path.dirname(path)
    if suffix_of(path) == ".data":
        pairs = (line.partition("=") for line in read_lines(path))
        settings: Any = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        settings = read_yaml(path, as_text=True)
    if not settings and os.path.basename(path).lower() == "data.yaml":
        raise DocumentError("the file is empty, so the classes have no names. Export it again.")
    if not isinstance(settings, dict) or "names" not in settings:
        return None
    if "kpt_shape" in settings:
        raise DocumentError("this is a pose dataset, whose rows would be misread as polygons. Export boxes alone.")

    def locate(entry: str) -> str | None:
        return _locate(entry, folder, str(settings.get("path", "")), confined)

    project, names = Project(path), settings["names"]
    if isinstance(names, dict):
        if sorted(names) != sorted(map(str, range(len(names)))):
            raise DocumentError(f"`names` must be numbered from 0 to {len(names) - 1} with no gaps.")
        project.names = [str(names[str(index)]) for index in range(len(names))]
    elif isinstance(names, list):
        project.names = [str(name) for name in names]
    elif suffix_of(path) != ".data":
        raise DocumentError("`names` must be a list, as [cat, dog].")
    elif listed := locate(names):
        project.names = read_lines(listed)
    declared = str(settings.get("nc", settings.get("classes", ""))).removesuffix(".0")
    if project.names and declared.isdecimal() and int(declared) != len(project.names):
        raise DocumentError(f"it declares {declared} classes and names {len(project.names)}.")

    for key, value in settings.items():
        if str(key).isalpha() and (split := split_named(key)) and value not in ("", "null", "~", None):
            for entry in value if isinstance(value, list) else [value]:
                if found := locate(str(entry)):
                    project.splits.setdefault(split, []).append(found)
                else:
                    project.lost.append((split, str(entry)))
    return project


def _locate(entry: str, folder: str, base: str, confined: bool) -> str | None:
    """Look beside the describing file, then where the path says, then for its tail beside the file."""
    entry, base = entry.replace("\\", "/"), os.path.expanduser(base.replace("\\", "/"))
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    tails = [os.path.join(folder, *parts[start:]) for start in range(len(parts))]
    literal = os.path.normpath(os.path.join(folder, base, entry))
    inside = os.path.commonpath([literal, folder]) == folder
    candidates = [literal, *tails] if inside else [*tails[:1], *([] if confined else [literal]), *tails[1:]]
    return next(filter(None, map(_in_any_case, candidates)), None)


def _in_any_case(path: str) -> str | None:
    """A path written on Windows or macOS may spell its last part in another case."""
    if os.path.exists(path):
        return path
    folder, name = os.path.split(path)
    names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
    return next((os.path.join(folder, other) for other in sorted(names) if folded(other) == folded(name)), None)


def outside_roots(projects: Sequence[Project], root: str, *, follow_lists: bool) -> list[str]:
    """The folders beyond `root` that hold the projects' images, labels and lists."""
    places = {place for project in projects for entries in project.splits.values() for place in entries}
    for listing in [place for place in places if follow_lists and os.path.isfile(place)]:
        folders = {os.path.dirname(line.replace("\\", "/")) for line in read_lines(listing)}
        places |= {os.path.normpath(os.path.join(os.path.dirname(listing), folder)) for folder in folders}
    for place in list(places):
        before, found, after = f"{place}/".rpartition("/images/")
        if found:
            places.add(f"{before}/labels/{after}".rstrip("/"))
    return sorted(place for place in places if os.path.commonpath([place, root]) != root)


class ClassNames:
    """The names for a label file's class numbers: its project's, or else those of the nearest list."""

    def __init__(self, projects: Sequence[Project], name_lists: Iterable[str]) -> None:
        self.sources = {project.file: project.names for project in projects if project.names}
        self.sources = self.sources or {path: read_lines(path) for path in name_lists}
        self._by_folder: dict[str, str] = {}

    def source_for(self, label_file: str) -> str | None:
        folder = os.path.dirname(label_file)
        if self.sources and folder not in self._by_folder:

            def nearness(path: str) -> tuple[int, bool]:
                shared = os.path.commonpath([os.path.dirname(path), folder])
                return len(shared), shared == os.path.dirname(path)

            nearest = max(self.sources, key=nearness)
            for other, names in self.sources.items():
                if nearness(other) == nearness(nearest) and names != self.sources[nearest]:
                    raise DocumentError(
                        f"{other} names the classes differently. Keep only the right one.", file=nearest
                    )
            self._by_folder[folder] = nearest
        return self._by_folder.get(folder)
