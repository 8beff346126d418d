"""COCO: `SPLIT.json` beside the images."""

import json
from pathlib import Path
from typing import Any

import cv2

from lightdet.data.dataset import Dataset
from lightdet.data.writers.base import ImageCopier, classless_note, objects_by_class


def write(dataset: Dataset, folder: Path) -> list[str]:
    copier = ImageCopier()
    categories = [{"id": number, "name": name} for number, name in enumerate(dataset.classes, 1)]
    for name, split in dataset.splits.items():
        images = []
        annotations: list[dict[str, Any]] = []
        for image_id, sample in enumerate(split, 1):
            file_name = copier.copy(sample, folder).name
            images.append({"id": image_id, "file_name": file_name, "width": sample.size[0], "height": sample.size[1]})
            for index, class_id in objects_by_class(sample, len(categories)):
                (x1, y1, x2, y2), parts = sample.boxes[index].tolist(), sample.polygons[index]
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id + 1,
                    "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round(sum(map(cv2.contourArea, parts)) or (x2 - x1) * (y2 - y1), 3),
                    "iscrowd": int(sample.ignored[index]),
                    "segmentation": [part.astype(float).round(3).ravel().tolist() for part in parts],
                }
                annotations.append(annotation)
        document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
        (folder / f"{name}.json").write_text(json.dumps(document))
    return classless_note(dataset, "COCO")
