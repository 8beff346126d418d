"""What all schemas share: strict keys, names, and errors reported together."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lightdet_edge.errors import suggestion


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name.lower().endswith(".onnx"):
        raise ValueError("use up to 64 letters, digits, '.', '_' or '-', starting with a letter or digit")
    return name


def _pair(value: Any) -> Any:
    if isinstance(value, str | int):
        parts = re.split(r"\s*[x×,]\s*", str(value).strip().lower())
        if len(parts) > 2 or not all(part.isdecimal() for part in parts):
            raise ValueError("write one whole number, or two as 320x192")
        return parts * 2 if len(parts) == 1 else parts
    return value


Settings = Mapping[str, Any] | None
"""Any keys of a job or fleet file, dotted or nested: `{"train.lr": 0.002}`."""
Name = Annotated[str, AfterValidator(checked_name)]
Fraction = Annotated[float, Field(ge=0, le=1)]
AsPair = BeforeValidator(_pair)
AsList = BeforeValidator(lambda value: value if isinstance(value, list | tuple | None) else [value])


def describe(error: ValidationError, schema: type[BaseModel]) -> list[str]:
    """One line for each key at fault, with a suggestion for unknown keys and words."""
    lines: dict[str, str] = {}
    keys = _dotted_keys(schema)
    for item in error.errors():
        path = [str(part) for part in item["loc"]]
        key = ".".join(path)
        if item["type"] == "extra_forbidden":
            lines[key] = f"unknown key. {_key_suggestion(key, keys)}"
        elif item["type"] == "missing":
            lines[key] = "missing." + (f" Give --{key}, or set it in the file." if len(path) == 1 else "")
        elif item["type"] == "literal_error":
            choices = re.findall(r"'([^']*)'", item["ctx"]["expected"]) or re.findall(r"\d+", item["ctx"]["expected"])
            lines[key] = f"{item['input']!r} is not a choice. {suggestion(str(item['input']), choices)}"
        else:
            # A union reports once for each of its members; the first says enough.
            key = next((known for n in range(len(path), 0, -1) if (known := ".".join(path[:n])) in keys), key)
            message = item["msg"].removeprefix("Value error, ").removeprefix("Input ")
            lines.setdefault(key, f"{message} (found {item['input']!r:.60}).")
    return [f"{key}: {message}" for key, message in lines.items()]


def _dotted_keys(schema: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        keys.append(prefix + name)
        for member in sections_in(field.annotation):
            keys += _dotted_keys(member, f"{prefix}{name}.")
    return keys


def sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for member in get_args(annotation) for section in sections_in(member)]


def _key_suggestion(key: str, keys: list[str]) -> str:
    section, _, leaf = re.sub(r"\.\d+", "", key).rpartition(".")  # Without positions in lists.
    if elsewhere := [known for known in keys if known.rpartition(".")[2] == leaf]:
        return f"Did you mean '{elsewhere[0]}'?"
    return suggestion(leaf, [known.rpartition(".")[2] for known in keys if known.rpartition(".")[0] == section])


def merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `top` over `base`, section by section."""
    result = dict(base)
    for key, value in top.items():
        both_sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_sections else value
    return result


def flat_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "rename":
            yield from flat_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def flattened(arguments: Iterable[Any]) -> list[Any]:
    """Each may be one thing, or a list of them."""
    return [each for given in arguments for each in (given if isinstance(given, list | tuple) else [given])]
