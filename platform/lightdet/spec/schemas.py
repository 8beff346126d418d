"""JSON Schemas of job and fleet files, for editors. They take the short forms that the loaders take."""

from typing import Any, Literal

from lightdet.spec.fleet import RUNTIME_OF, FleetSpec
from lightdet.spec.presets import PRESETS
from lightdet.spec.search import JobFile

_TEXT, _LIST = {"type": "string"}, {"type": "array"}
_SHORT_FORMS: dict[str, list[Any]] = {
    "DataSpec": [_TEXT, _LIST],
    "TargetSpec": [{"enum": list(RUNTIME_OF)}],
    "Range": [_LIST, {"type": "object", "propertyNames": {"not": {"enum": ["low", "high", "log", "choices"]}}}],
}


def file_schema(kind: Literal["job", "fleet"]) -> dict[str, Any]:
    """Nothing at its top is required, since flags can give it."""
    schema = _loosened((JobFile if kind == "job" else FleetSpec).model_json_schema())
    del schema["required"]
    schema["properties"].pop("format_version", None)
    if kind == "job":
        schema["properties"]["preset"]["enum"] = list(PRESETS)
        del schema["$defs"]["DataSpec"]["required"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "patternProperties": {r"\.": {}}}


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_loosened, node))
    if not isinstance(node, dict):
        return node
    node = {key: value if key == "default" else _loosened(value) for key, value in node.items()}
    others: list[Any] = []
    if "$ref" in node:
        others = _SHORT_FORMS.get(node["$ref"].rpartition("/")[2], [])
    elif "prefixItems" in node:  # A pair, as 320 or 320x192.
        others = [{"type": "integer"}, {"type": "string", "pattern": r"^\d+\s*[x×,]\s*\d+$"}]
    elif node.get("type") == "array":  # One value stands for a list of it.
        others = [node["items"]]
    notes = {key: node.pop(key) for key in ("description", "default", "title") if others and key in node}
    return notes | {"anyOf": [node, *others]} if others else node
