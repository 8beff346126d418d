"""Every preset, narrowed, learns a few images by heart, exports and compiles."""

import pytest

from lightdet.data.shapes import draw_dataset
from lightdet.evaluation.scoring import score_detector
from lightdet.registry.versions import GRAPH
from lightdet.spec.presets import PRESETS
from lightdet_edge import Detector
from lightdet_edge.compilers.tensorrt import build_engine
from support.datasets import read
from support.networks import new_job, spec_of, train

pytestmark = pytest.mark.slow

IMAGES, COPIES, EPOCHS = 4, 25, 12
PLAIN = {"mosaic": 0, "scale": 1, "shift": 0, "mirror": 0, "colour": 0, "zoom_out": 1, "iou_crop": 0}
# Its anchor is half the input, so it is slow to shrink to the smallest shapes.
REFINE = {"preset": "poly-yolo-refine", "epochs": 3 * EPOCHS, "train.lr": 0.003}
CASES = {name: {"preset": name} for name in PRESETS} | {
    "poly-yolo-refine": REFINE,
    "vertex attention": REFINE | {"model.vertex_layers": 4},
    "pruned grid": {"model.prune_grid": True, "model.polygons": True},
    "tiles": {"model.tiles": "2x2", "size": 64, "epochs": 2 * EPOCHS},
}


@pytest.fixture(scope="module")
def few_images(tmp_path_factory):
    """The train split is the val split many times over, so that an epoch is worth its checkpoint."""
    draw_dataset(root := tmp_path_factory.mktemp("few"), {"val": IMAGES}, side=96)
    for path in list(root.glob("*/val/*")):
        (folder := path.parents[1] / "train").mkdir(exist_ok=True)
        for copy in range(COPIES):
            (folder / f"{copy}-{path.name}").write_bytes(path.read_bytes())
    return root


@pytest.mark.parametrize("case", CASES)
def test_it_overfits_exports_and_compiles(case, few_images, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    model = spec_of(CASES[case]).model
    narrow = {"model.width": 32, "model.backbone_width": 0.125 if "darknet" in model.backbone else 1}
    recipe = {"size": 96, "epochs": EPOCHS, "train.batch_size": IMAGES, "train.lr": 0.006, "train.validate_every": 4}
    folder = train(new_job(few_images, {"model.pretrained": False, "augment": PLAIN} | narrow | recipe | CASES[case]))
    trained = folder.outcome().metrics
    assert trained.ap50 >= 0.9
    assert not model.polygons or trained.mask_ap50 >= 0.9

    # The worker has compared the graph's raw outputs with torch's.
    (path := tmp_path / GRAPH).write_bytes(graph := folder.store.get(folder.key(GRAPH)))
    for runtime in ("onnxruntime", "openvino"):
        exported = score_detector(Detector(path, runtime=runtime), read(few_images), "val")
        assert exported.ap50 == pytest.approx(trained.ap50, abs=0.01)
        # Scores that round to 1 tie, so runtimes may keep boxes a pixel apart. Each IoU step is worth about 0.015.
        assert (exported.ap, exported.mask_ap) == pytest.approx((trained.ap, trained.mask_ap), abs=0.04)
    assert len(build_engine(graph, "tensorrt-rtx", max_batch=5)) > len(graph) / 4
