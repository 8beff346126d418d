"""Scores a COCO results file against a COCO truth file."""

from typing import Any

from hotcoco import COCO

from lightdet.data.formats import coco
from lightdet.data.formats.base import MALFORMED, explain
from lightdet.evaluation.metrics import Metrics, coco_metrics, with_masks
from lightdet.spec.documents import DocumentError, FilePath, read_json


def score_files(truth_file: FilePath, results_file: FilePath) -> Metrics:
    """Results that hold only masks are scored as boxes by the masks' bounds."""
    document, results = read_json(truth_file), read_json(results_file)
    if not coco.recognises(document):
        raise DocumentError("COCO truth has `images`, `annotations` and `categories`.", file=truth_file)
    if not isinstance(results, list):
        raise DocumentError("COCO results are a list of detections.", file=results_file)
    blamed = truth_file
    try:
        for annotation in document["annotations"]:
            annotation.setdefault("area", annotation["bbox"][2] * annotation["bbox"][3])
        truth, names = COCO(document), {row["id"]: str(row["name"]) for row in document["categories"]}
        blamed = results_file
        _check_ids(results, {"image_id": set(truth.get_img_ids()), "category_id": set(names)})
        found = truth.load_res(results)
        metrics = coco_metrics(truth, found, names)
        if results and all(row.get("segmentation") for row in results):
            return with_masks(metrics, coco_metrics(truth, found, names, "segm"))
    except MALFORMED as error:
        raise DocumentError(explain(error), file=blamed) from None
    return metrics


def _check_ids(results: list[dict[str, Any]], known: dict[str, set[int]]) -> None:
    for position, row in enumerate(results, 1):
        if "score" not in row or not (row.get("bbox") or row.get("segmentation")):
            raise DocumentError(f"detection {position} needs a score, and a bbox or a segmentation.")
        for key, ids in known.items():
            if row[key] not in ids:
                raise DocumentError(f"detection {position} has {key} {row[key]!r}, which the truth does not.")
