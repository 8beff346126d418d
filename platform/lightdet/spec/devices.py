"""Devices to enrol, from flags or from a CSV file."""

import csv
import difflib
import io
import unicodedata
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from lightdet.spec.base import Name, Section, describe
from lightdet.spec.documents import DocumentError, FilePath, read_text
from lightdet_edge.errors import refuse

MAX_CSV_BYTES = 32 << 20
MAX_DEVICES = 200_000


class DeviceSpec(Section):
    device: Name
    target: str | None = None
    canary: bool = False


def device_spec(settings: Mapping[str, Any]) -> DeviceSpec:
    try:
        return DeviceSpec.model_validate(settings)
    except ValidationError as error:
        raise refuse("The device", describe(error, DeviceSpec)) from None


def read_devices(path: FilePath) -> list[DeviceSpec]:
    """Under a first line that names the columns: `device`, and perhaps `target` and `canary`."""
    text = unicodedata.normalize("NFC", read_text(path, MAX_CSV_BYTES)).lstrip()
    lines = io.StringIO(text, newline=None)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    if text.lower().startswith("sep="):  # Excel's.
        delimiter = lines.readline()[4:5]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise DocumentError(f"not valid CSV: {error}.", reader.line_num, path) from None
    columns = _columns([cell.lower() for cell in rows[0][1]] if rows else [], path)
    if not 1 < len(rows) <= MAX_DEVICES + 1:
        raise DocumentError(f"it must list from 1 to {MAX_DEVICES:,} devices, and has {len(rows) - 1:,}.", file=path)
    devices, lines_of, problems = [], dict[str, int](), []
    for line, cells in rows[1:]:
        try:
            spec = DeviceSpec.model_validate(
                {
                    key: cell
                    for key, cell in zip(columns, cells, strict=False)
                    if key in DeviceSpec.model_fields and cell
                }
            )
        except ValidationError as error:
            problems += [f"line {line}: {problem.partition(' Give --')[0]}" for problem in describe(error, DeviceSpec)]
            continue
        if any(cell and not key for key, cell in zip([*columns, *[""] * len(cells)], cells, strict=False)):
            problems.append(f"line {line}: it has a value under no column.")
        # Their files would be one and the same on macOS.
        if (first := lines_of.setdefault(spec.device.casefold(), line)) != line:
            problems.append(f"line {line}: {spec.device} is on line {first} too.")
        devices.append(spec)
    if problems:
        raise refuse(str(path), problems)
    return devices


def _columns(names: list[str], path: FilePath) -> list[str]:
    if "device" not in names:
        raise DocumentError("its first line must name the columns, as device,target,canary.", file=path)
    known = DeviceSpec.model_fields
    for name in names:
        # Inventories have other columns, which are passed over. A slip in one of ours must not be.
        if name not in known and (meant := difflib.get_close_matches(name, known.keys() - set(names), 1, 0.75)):
            raise DocumentError(f"unknown column '{name}'. Did you mean '{meant[0]}'?", file=path)
        if name in known and names.count(name) > 1:
            raise DocumentError(f"it has two '{name}' columns.", file=path)
    return names
