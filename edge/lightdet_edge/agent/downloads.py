"""Downloads that resume, and count only once their hash is right."""

import os
import shutil

from lightdet_edge.errors import LightdetError
from lightdet_edge.files import flush_folder, sha256_of
from lightdet_edge.installed import DeviceFolder
from lightdet_edge.release import File
from lightdet_edge.store import Store

SPARE_BYTES = 16 << 20
"""Left free for the pointer, the state and everything else on the device."""


def download(file: File, store: Store, folder: DeviceFolder) -> None:
    if folder.holds(file):
        return
    path = folder.path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (partial := path.with_suffix(".part")).open("ab") as stream:
        needed, free = file.size - stream.tell() + SPARE_BYTES, shutil.disk_usage(path.parent).free
        if needed > free:
            raise LightdetError(f"{folder.root} has {free >> 20} MB free, and the download needs {needed >> 20} MB.")
        for chunk in store.stream(file.key, stream.tell()) if stream.tell() < file.size else ():
            stream.write(chunk)
            if stream.tell() > file.size:
                break
        stream.flush()
        os.fsync(stream.fileno())
    if sha256_of(partial) != file.sha256:
        size = partial.stat().st_size
        partial.unlink()
        cause = f"it has {size:,} of its {file.size:,} bytes" if size < file.size else "it has been changed"
        raise LightdetError(f"{store.uri(file.key)} does not have the hash that was signed: {cause}.")
    os.replace(partial, path)
    flush_folder(path.parent)
