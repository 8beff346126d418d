"""Text, JSON, YAML and XML files that users bring, read within stated limits."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

from lxml import etree
from pydantic_core import from_json
from ruamel.yaml import YAML, YAMLError

from lightdet_edge.errors import InputError

MAX_JSON_BYTES = 2 << 30
MAX_TEXT_BYTES = 256 << 20
MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 200_000
MAX_NESTING = 200
"""Levels. The JSON parser has the same limit built in, and the XML parser one of 256."""

Element = etree._Element
FilePath = str | os.PathLike[str]


class DocumentError(InputError):
    """A fault in a file, with its line where that is known."""

    def __init__(self, message: str, line: int | None = None, file: FilePath | None = None) -> None:
        super().__init__(message, line, file)
        self.message, self.line, self.file = message, line, file

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}" if self.file else self.message


def checked_suffix(out: FilePath, suffix: str) -> Path:
    """For a file that we write, so that a slip cannot replace one of another kind."""
    if (path := Path(out)).suffix.lower() != suffix:
        raise InputError(f"{out}: give a file name that ends in {suffix}.")
    return path


def _read_bytes(path: FilePath, limit: int) -> bytes:
    try:
        if (size := os.path.getsize(path)) > limit:
            raise DocumentError(f"the file has {size >> 20} MB, over the limit of {limit >> 20} MB.", file=path)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise DocumentError(f"{error.strerror}.", file=path) from None


def read_text(path: FilePath, limit: int = MAX_TEXT_BYTES) -> str:
    content = _read_bytes(path, limit)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DocumentError("the text is not UTF-8. Save the file as UTF-8.", line, path) from None


def read_json(path: FilePath) -> Any:
    try:
        return from_json(read_text(path, MAX_JSON_BYTES))
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", f"nesting over the limit of {MAX_NESTING} levels")
        line = re.search(r"line (\d+)", cause)
        raise DocumentError(f"not valid JSON: {cause}.", int(line[1]) if line else None, path) from None


def parse_yaml(text: str, source: FilePath, *, as_text: bool = False) -> Any:
    """Parse YAML 1.2. With `as_text` every scalar stays a string, so that a class named 007 is not 7."""
    too_much = DocumentError(f"over the limit of {MAX_YAML_VALUES:,} values or {MAX_NESTING} levels.", file=source)
    try:
        document = YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except RecursionError:
        raise too_much from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = str(getattr(error, "problem", None) or error).replace("'\\t'", "tab")
        raise DocumentError(f"not valid YAML: {cause}.", mark.line + 1 if mark else None, source) from None
    # Aliases can make a small file expand without bound.
    level, values = [document], 0
    for _ in range(MAX_NESTING):
        nested = [node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list)]
        values += sum(map(len, nested))
        if not nested:
            return document
        if values > MAX_YAML_VALUES:
            break
        level = [child for children in nested for child in children]
    raise too_much


def read_yaml(path: FilePath, *, as_text: bool = False) -> Any:
    # Text copied from a web page has no-break spaces, which YAML takes for letters.
    return parse_yaml(read_text(path, MAX_YAML_BYTES).replace("\xa0", " "), path, as_text=as_text)


def yaml_text(document: Any) -> str:
    stream = io.StringIO()
    writer = YAML(pure=True)
    writer.version = (1, 1)  # Quotes words such as `no`, which older readers take for booleans.
    writer.dump(document, stream)
    return stream.getvalue().removeprefix("%YAML 1.1\n---\n")


def read_xml(path: FilePath) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    try:
        # Bytes, so that the parser honours the declared encoding.
        root = etree.fromstring(_read_bytes(path, MAX_TEXT_BYTES).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise DocumentError(f"not valid XML: {error.msg}.", error.lineno, path) from None
    if (dtd := root.getroottree().docinfo.internalDTD) is not None and dtd.entities():
        raise DocumentError("XML entities are not expanded. Write their text in place.", file=path)
    return root
