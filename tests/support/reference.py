"""pycocotools' scores for `predict`'s output."""

from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def pycocotools_scores(truth_file, predictions, kind="bbox"):
    """AP, AP50 and AP75."""
    truth = COCO(truth_file)
    images = {image["file_name"]: key for key, image in truth.imgs.items()}
    categories = {category["name"]: key for key, category in truth.cats.items()}
    results = []
    for line in predictions:
        for found in line["detections"]:
            x1, y1, x2, y2 = found["box"]
            ids = {"image_id": images[Path(line["image"]).name], "category_id": categories[found["label"]]}
            outline = {"segmentation": [[v for point in found["polygon"] for v in point]]} if kind == "segm" else {}
            results.append({**ids, **outline, "score": found["score"], "bbox": [x1, y1, x2 - x1, y2 - y1]})
    evaluator = COCOeval(truth, truth.loadRes(results), kind)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats[:3].tolist()
