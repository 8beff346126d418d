"""Pairs a source's labels with its images, and accounts for every one of each that is left over."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lightdet.data.findings import Finding, count
from lightdet.data.formats import FORMATS, labelme
from lightdet.data.formats.base import Entry
from lightdet.data.matching import ImageFinder
from lightdet.data.naming import is_role_folder, split_in_name, split_named
from lightdet.data.splits import declared_splits
from lightdet.data.survey import Survey
from lightdet.data.walking import stamp_of
from lightdet.spec.data import DataSpec

_DERIVED_IMAGES = re.compile(r"/(segmentation\w*|masks?|image_3|visuali[sz]ations?)(/|$)", re.IGNORECASE)


@dataclass(slots=True)
class Pair:
    image: str
    label_file: str
    entry: Entry
    split: str | None


class Pairing:
    """Gives `pairs`, `findings`, and `faults`: errors that spoil one image and nothing else."""

    def __init__(self, survey: Survey, spec: DataSpec) -> None:
        self.findings: list[Finding] = []
        self.faults: list[Finding] = []
        self._survey, self._spec = survey, spec
        self._finder = ImageFinder(survey.images, survey.roots)
        self._pairs: dict[str, Pair] = {}
        self._spoilt: set[str] = set()
        self._pair_labels()
        self._pair_doubtful()
        paired_files = {pair.label_file for pair in self._pairs.values()}
        lists = [path for path in survey.split_lists if path not in paired_files]
        self._declared, findings = declared_splits(survey.projects, lists, survey.images, self._finder)
        self.findings += findings
        self._account_for_unlabelled()
        self.pairs = list(self._with_splits())

    def _pair_labels(self) -> None:
        per_image = FORMATS[self._survey.format].file_per_image
        renamed = []
        for path, labels in self._survey.labels.items():
            own_name = os.path.basename(path).rpartition(".")[0]
            for entry in labels.entries:
                found = self._finder.find(own_name if per_image else entry.image, path)
                if per_image and len(found) > 1:
                    found = [image for image in found if image in self._finder.find(entry.image, path)] or found
                if per_image and not found:
                    renamed.append((path, entry))
                else:
                    self._claim(found, path, entry, None if per_image else split_in_name(own_name))
        # A file name field counts only when the label file's own name leads nowhere.
        for path, entry in renamed:
            found = [image for image in self._finder.find(entry.image, path) if image not in self._pairs]
            if not found and entry.embeds_image:
                found = [labelme.extract_image(path)]
                self._survey.images[found[0]] = stamp_of(os.stat(found[0]))
            self._claim(found, path, entry, None)

    def _claim(self, found: list[str], label_file: str, entry: Entry, named_split: str | None) -> None:
        if len(found) != 1:
            self._spoilt.update(found)
            name = f" '{entry.image}'" if entry.image else ""
            missing = f"its image{name} cannot be found. If the images lie elsewhere, give --images DIR."
            unclear = f"it could be for any of {', '.join(found[:3])}. Keep one of them."
            self.faults.append(Finding("error", label_file, unclear if found else missing))
            return
        image = found[0]
        split = split_named(entry.subset) or named_split or self._finder.split_of(label_file)
        pair = Pair(image, label_file, entry, split or self._finder.split_of(image))
        if (first := self._pairs.setdefault(image, pair)) is pair:
            return
        if _content(first.entry) != _content(entry):
            self._spoilt.add(image)
            message = f"{first.label_file} labels the same image, {image}, differently. Is an image missing?"
            self.faults.append(Finding("error", label_file, message))
        elif first.split != pair.split:
            if first.split and pair.split:
                message = f"it is in both {first.split} and {pair.split}, and is used in one only."
                self.findings.append(Finding("warning", image, message))
            first.split = min(first.split, pair.split, key=("val", "test", "train", None).index)

    def _pair_doubtful(self) -> None:
        """A file that does not read as labels is an empty or garbled label file if an image has its name."""
        label_folders = {os.path.dirname(path) for path in (*self._survey.labels, *self._survey.images)}
        for path, labels in self._survey.doubtful.items():
            folder, name = os.path.split(path)
            found = self._finder.find(name.rpartition(".")[0], path)
            # KITTI's `calib` files, for one, are named after their images too.
            in_place = folder in label_folders or any(map(is_role_folder, folder.split("/")[-2:]))
            if found and found[0] not in self._pairs and in_place:
                problems = [labels.problem or ("it holds no labels in this format.", None)]
                self._claim(found, path, labels.entries[0] if labels.entries else Entry(problems=problems), None)
            elif labels.problem and not found and not path.lower().endswith(".txt"):
                self.findings.append(Finding("error", path, *labels.problem))

    def _account_for_unlabelled(self) -> None:
        labelled_folders = {os.path.dirname(image) for image in self._pairs}
        labelled_splits = {self._declared.get(image, pair.split) for image, pair in self._pairs.items()}
        strays = defaultdict(list)
        for image in self._survey.images:
            if image in self._pairs or image in self._spoilt:
                continue
            folder = os.path.dirname(image)
            split = self._declared.get(image) or self._finder.split_of(image)
            if split == "test" and "test" not in labelled_splits:
                belongs = False  # Benchmarks keep their test labels to themselves.
            elif image in self._declared or folder in labelled_folders:
                belongs = not self._survey.one_label_file
            else:
                in_place = split is not None or any(map(is_role_folder, folder.split("/")[-2:]))
                belongs = in_place and not self._survey.one_label_file and not _DERIVED_IMAGES.search(folder)
            if not belongs or self._spec.unlabelled == "skip":
                strays[folder].append(image)
            elif self._spec.unlabelled == "background":
                self._pairs[image] = Pair(image, image, Entry(), split)
            elif self._pairs:
                message = (
                    "the image has no label file or entry. Give --unlabelled background if such images show "
                    "no objects, or --unlabelled skip if they are not labelled yet."
                )
                self.findings.append(Finding("error", image, message))
        for folder, images in strays.items():
            message = f"{count(len(images), 'image')} with no labels, not used, such as {os.path.basename(images[0])}."
            self.findings.append(Finding("info" if self._spec.unlabelled == "skip" else "warning", folder, message))

    def _with_splits(self) -> Iterator[Pair]:
        declared_names, unlisted = set(self._declared.values()), []
        for image, pair in self._pairs.items():
            pair.split = self._declared.get(image) or pair.split or "train"
            if image not in self._declared and pair.split in declared_names:
                unlisted.append(image)
            elif image not in self._spoilt:
                yield pair
        if unlisted:
            message = f"{count(len(unlisted), 'labelled image')} that no split lists, such as this one, not used."
            self.findings.append(Finding("warning", unlisted[0], message))


def _content(entry: Entry) -> list[object]:
    return [(shape.name, shape.box, shape.parts, shape.ignored) for shape in entry.shapes]
