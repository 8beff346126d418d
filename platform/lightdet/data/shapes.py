"""Draws the demo's dataset: coloured shapes on a cloudy ground, with polygon labels."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lightdet.spec.documents import yaml_text

CORNERS = {"circle": 24, "square": 4, "triangle": 3}


def draw_dataset(folder: Path, images: dict[str, int], side: int = 256, seed: int = 0) -> None:
    """Write a YOLO dataset with the given number of images in each split."""
    rng = np.random.default_rng(seed)
    for split, number in images.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for index in range(number):
            pixels, rows = draw_image(side, rng)
            Image.fromarray(pixels).save(folder / "images" / split / f"{split}-{index:04d}.jpg", quality=92)
            (folder / "labels" / split / f"{split}-{index:04d}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(yaml_text({split: f"images/{split}" for split in images} | {"names": [*CORNERS]}))


def draw_image(side: int, rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """A square image, and its rows of YOLO labels."""
    pixels = cv2.resize(rng.integers(20, 110, (6, 6, 3), np.uint8), (side, side), interpolation=cv2.INTER_CUBIC)
    rows = []
    placed: list[tuple[np.ndarray, float]] = []
    for _ in range(rng.integers(2, 7)):
        radius = rng.uniform(0.09, 0.2)
        centre = rng.uniform(radius, 1 - radius, 2)
        if any(np.linalg.norm(centre - other) < radius + reach for other, reach in placed):
            continue
        placed.append((centre, radius))
        class_id = int(rng.integers(len(CORNERS)))
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, [*CORNERS.values()][class_id], endpoint=False)
        points = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        fixed_point = ((points * side - 0.5) * 16).round().astype(np.int32)
        cv2.fillPoly(pixels, [fixed_point], rng.permutation([255, *rng.integers(60, 255, 2)]).tolist(), cv2.LINE_AA, 4)
        rows.append(" ".join([str(class_id), *(f"{value:.5f}" for value in points.ravel())]) + "\n")
    return pixels, rows
