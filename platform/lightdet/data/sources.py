"""A zip or an s3:// URL becomes a local folder, with only the changed files fetched."""

import hashlib
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from filelock import FileLock

from lightdet.spec.settings import cache_folder
from lightdet.store import open_store
from lightdet_edge.errors import InputError
from lightdet_edge.files import atomic_writer, write_atomically

MAX_UNPACKED_BYTES = 500 << 30
MAX_ZIP_RATIO = 200
"""Unpacked size over packed size, for zips that unpack to more than 1 GB."""
_DATASET_FILES = (".yaml", ".yml", ".json", ".xml", ".data")


def localise(location: str) -> Path:
    """Return a local file or folder that holds `location`'s content."""
    if "://" in location and not location.startswith("s3://"):
        raise InputError(f"{location}: a dataset is a folder, a file, a zip or an s3:// URL.")
    path = _mirror_s3(location) if location.startswith("s3://") else Path(location)
    if not path.exists():
        raise InputError(f"{location}: no such file or folder.")
    return _unpack(path) if path.is_file() and path.suffix.lower() == ".zip" else path


def is_mirrored(path: Path) -> bool:
    """Whether a path came from a zip or S3, so that its files must not point at this machine's."""
    return path.is_relative_to(cache_folder("mirrors"))


def _mirror_s3(url: str) -> Path:
    names_file = url.lower().endswith((".zip", *_DATASET_FILES))
    folder_url, _, name = url.rpartition("/") if names_file else (url.rstrip("/"), "", "")
    store = open_store(folder_url)
    is_zip = name.lower().endswith(".zip")
    if not (versions := {key: listed.tag for key, listed in store.listing(name if is_zip else "").items()}):
        raise InputError(f"{url}: nothing is stored there.")
    return _mirror(url if is_zip else folder_url, versions, lambda key, file: file.writelines(store.stream(key))) / name


def _unpack(path: Path) -> Path:
    try:
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
            entries = {entry.filename.replace("\\", "/"): entry for entry in archive.infolist()}
            entries = {name: entry for name, entry in entries.items() if not name.endswith("/")}
            size = sum(entry.file_size for entry in entries.values())
            limit = min(MAX_UNPACKED_BYTES, max(1 << 30, MAX_ZIP_RATIO * path.stat().st_size))
            if size > limit:
                raise InputError(f"{path} unpacks to {size >> 20:,} MB, over its limit of {limit >> 20:,} MB.")

            def extract(name: str, file: BinaryIO) -> None:
                with archive.open(entries[name]) as entry:
                    shutil.copyfileobj(entry, file)

            versions = {name: f"{entry.CRC}:{entry.file_size}" for name, entry in entries.items()}
            return _mirror(str(path), versions, extract)
    except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError, RuntimeError, EOFError) as error:
        raise InputError(f"{path} cannot be unpacked ({error}). Unpack it yourself and give the folder.") from None


def _mirror(origin: str, versions: Mapping[str, str], fetch: Callable[[str, BinaryIO], None]) -> Path:
    for name in versions:
        if (parts := PureWindowsPath(name)).anchor or ".." in parts.parts:
            raise InputError(f"{origin}: the entry '{name}' points outside its folder.")
    base = cache_folder("mirrors") / hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]
    # The folder keeps the origin's name, which may say what split it holds.
    folder, manifest = base / (Path(origin).stem.strip(".") or "files"), base / ".versions.json"
    folder.mkdir(parents=True, exist_ok=True)

    def update(name: str) -> None:
        with atomic_writer(folder / name, durable=False) as file:
            fetch(name, file)

    with FileLock(base / ".lock"):
        known = json.loads(manifest.read_bytes()) if manifest.exists() else {}
        if known != versions:
            # While files change, the manifest vouches for none of them, so a kill costs only a second fetch.
            changing = {name: "" for name in known.keys() | versions.keys() if known.get(name) != versions.get(name)}
            write_atomically(manifest, json.dumps(known | changing).encode())
            for name in known.keys() - versions.keys():
                (folder / name).unlink(missing_ok=True)
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(update, changing.keys() & versions.keys()))
            write_atomically(manifest, json.dumps(versions).encode())
    return folder
