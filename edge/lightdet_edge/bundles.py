"""Zip files that carry builds to other hardware, as a kit with its images, and back with their results."""

import io
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import platformdirs
from pydantic import BaseModel

from lightdet_edge.building import Build, Measures, Order, compile_here, try_here
from lightdet_edge.detections import Detections
from lightdet_edge.errors import InputError
from lightdet_edge.files import atomic_writer
from lightdet_edge.hosts import Host
from lightdet_edge.stored import Stored

MAX_UNPACKED_BYTES = 64 << 30


class _Entry(BaseModel):
    order: Order
    host: Host | None
    measures: Measures | None


class _Index(Stored):
    builds: list[_Entry]
    images: list[str]
    """Their SHA-256, in the order of the detections."""


def write_bundle(path: Path, builds: Sequence[Build], images: Sequence[str], files: Sequence[str] = ()) -> None:
    """`images` are hashes. A kit has their `files` too."""
    entries = [_Entry(order=build.order, host=build.host, measures=build.measures) for build in builds]
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("index.json", _Index(builds=entries, images=list(images)).to_bytes())
        for number, image in enumerate(files):
            archive.writestr(f"images/{number}", Path(image).read_bytes())
        for number, build in enumerate(builds):
            parts = {"onnx": build.graph, "checks": build.checks, "engine": build.engine}
            for suffix, content in (parts | {"found": build.detections and _packed(build.detections)}).items():
                if content:
                    archive.writestr(f"{number}.{suffix}", content)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 30} GB.")
            yield archive
    except (zipfile.BadZipFile, KeyError, ValueError, FileNotFoundError) as error:
        raise InputError(f"{path} is not a whole file from `promote --kit` or `lightdet-edge build`: {error}") from None


def read_bundle(path: Path) -> tuple[list[Build], list[str]]:
    """The builds, and the hashes of their images."""
    with _opened(path) as archive:
        index, builds = _Index.parse(archive.read("index.json"), path), []
        for number, entry in enumerate(index.builds):
            own = {
                name.partition(".")[2]: archive.read(name)
                for name in archive.namelist()
                if name.startswith(f"{number}.")
            }
            found = _unpacked(np.load(io.BytesIO(own["found"])), entry.order.card.classes) if entry.measures else None
            builds.append(
                Build(entry.order, own["onnx"], own["checks"], entry.host, own.get("engine"), entry.measures, found)
            )
    return builds, index.images


def build_kit(kit: Path, out: Path, cache: Path | None = None, target: str | None = None) -> list[Build]:
    """Compile a kit's graphs for this machine, run and time them on its images, and write the results to `out`."""
    cache = cache or platformdirs.user_cache_path("lightdet") / "engines"
    builds, images = read_bundle(kit)
    targets = sorted({build.order.target for build in builds})
    if (target := target or (targets[0] if len(targets) == 1 else None)) not in targets:
        raise InputError(f"Say which of the kit's targets this device is, with --target: {', '.join(targets)}.")
    with tempfile.TemporaryDirectory() as folder:
        with _opened(kit) as archive:
            files = [archive.extract(f"images/{number}", folder) for number in range(len(images))]
        own = [build for build in builds if build.order.target == target]
        built = [try_here(compile_here(build, cache), files, own_hardware=True) for build in own]
    write_bundle(out, built, images)
    return built


def build_kit_bytes(kit: bytes) -> bytes:
    """`build_kit`, for a caller on another machine."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kit.zip")).write_bytes(kit)
        build_kit(path, path)
        return path.read_bytes()


def _packed(detections: Sequence[Detections]) -> bytes:
    columns = {
        key: np.concatenate([getattr(each, key) for each in detections]) for key in ("boxes", "scores", "class_ids")
    }
    columns["counts"] = np.array([len(each) for each in detections])
    if detections[0].polygons is not None:
        polygons = [polygon for each in detections for polygon in each.polygons or []]
        columns["vertices"] = np.array([len(polygon) for polygon in polygons], int)
        columns["points"] = np.concatenate([np.empty((0, 2), np.float32), *polygons])
    np.savez(stream := io.BytesIO(), **columns)  # type: ignore[arg-type]
    return stream.getvalue()


def _unpacked(stored: Mapping[str, np.ndarray], classes: Sequence[str]) -> list[Detections]:
    columns = dict(stored)
    polygons = np.split(columns["points"], columns["vertices"].cumsum()[:-1]) if "points" in columns else None
    ends = columns["counts"].cumsum().tolist()
    return [
        Detections(
            columns["boxes"][own],
            columns["scores"][own],
            columns["class_ids"][own],
            classes,
            polygons and polygons[own],
        )
        for own in map(slice, [0, *ends], ends)
    ]
