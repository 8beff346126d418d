"""What the writers share."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from lightdet.data.dataset import ANY_CLASS, Dataset, Sample
from lightdet.data.findings import count
from lightdet.data.naming import folded


class ImageCopier:
    """Copies images under their own names, numbering those whose stems would collide."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def copy(self, sample: Sample, folder: Path) -> Path:
        source = Path(sample.file)
        stem = own = source.stem.strip().replace("\\", "_")
        while folded(stem) in self._uses:
            self._uses[folded(own)] += 1
            stem = f"{own}-{self._uses[folded(own)]}"
        self._uses[folded(stem)] = 1
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copyfile(source, folder / f"{stem}{source.suffix}"))


def objects_by_class(sample: Sample, classes: int) -> Iterator[tuple[int, int]]:
    """Each object's position and class. A region that ignores every class is repeated for each."""
    for index, class_id in enumerate(sample.class_ids.tolist()):
        yield from ((index, each) for each in (range(classes) if class_id == ANY_CLASS else [class_id]))


def classless_note(dataset: Dataset, format_name: str) -> list[str]:
    regions = sum(int((split.class_ids == ANY_CLASS).sum()) for split in dataset.splits.values())
    return [f"{format_name} has no classless regions: {count(regions, 'region')} written for every class."] * bool(
        regions
    )
