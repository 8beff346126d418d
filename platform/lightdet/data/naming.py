"""What the names of files and folders say."""

import re
import unicodedata
from functools import lru_cache

from lightdet_edge.images import IMAGE_SUFFIXES

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_FILLER_WORDS = {"image", "images", "label", "labels", "annotations", "data", "set", "obj", "split", "coco", "dev"}
_ROLE_FOLDER = re.compile(r"(images?|imgs?|jpegimages|labels?|annotations?|anns?|xmls?|jsons?)(_2)?")


def folded(text: str) -> str:
    """A spelling that survives a copy between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", text).casefold().replace("\\", "/")


def image_stem(name: str) -> str:
    """Drop an image's suffix, if the name has one."""
    stem, _, suffix = name.rpartition(".")
    return stem if f".{suffix.lower()}" in IMAGE_SUFFIXES else name


def split_in_name(name: str) -> str | None:
    """The one split that a name mentions, as `instances_val2017` does."""
    found = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return found.pop() if len(found) == 1 else None


def split_named(name: str) -> str | None:
    """The split that a name stands for: `val2017` and `obj_train_data` do, `blood test` does not."""
    words = set(re.findall(r"[^\W\d_]+", name.lower())) - _FILLER_WORDS
    return _SPLIT_WORDS.get(words.pop()) if len(words) == 1 else None


@lru_cache(4096)
def split_of_folder(folder: str) -> str | None:
    """The split named by the deepest part of a relative path that names one."""
    return next(filter(None, map(split_named, reversed(folder.split("/")))), None)


def is_role_folder(name: str) -> bool:
    """Whether a folder's name only says what kind of file it holds, as `images` and `Annotations` do."""
    return bool(_ROLE_FOLDER.fullmatch(name.lower()))


@lru_cache(4096)
def without_roles(folder: str) -> str:
    """The same for `train/images` and `labels/train`."""
    return "/".join(part for part in folded(folder).split("/") if not is_role_folder(part))
