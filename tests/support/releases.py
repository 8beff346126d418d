"""Fleets, and variants of a trained model to promote to them."""

import hashlib
import uuid

import onnx
from onnx import numpy_helper

import lightdet
from lightdet.data.snapshot import save_training_list
from lightdet.export.editing import with_card
from lightdet.fleet.fleets import Fleet
from lightdet.fleet.releases import read_release
from lightdet.registry.registration import register
from lightdet.registry.versions import GRAPH, fetch, find_version, read_lineage
from lightdet.store import open_store


def fleet(*targets, name="lab", **settings):
    lightdet.create_fleet(name, settings=settings | ({"targets": list(targets)} if targets else {}))


def checks_of(answer):
    return {check["check"]: check for verdict in answer["gate"] if verdict["chosen"] for check in verdict["checks"]}


def failed(answer):
    return {name.partition(" (")[0] for name, check in checks_of(answer).items() if check["passed"] is False}


def edited(graph, part, change):
    """With `change` applied to each weight whose name holds `part`."""
    model = onnx.load_from_string(graph)
    tensors = [tensor for tensor in model.graph.initializer if part in tensor.name]
    assert tensors
    for tensor in tensors:
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(change(values).astype(values.dtype), tensor.name))
    return model.SerializeToString()


def variant(graph=None, *, classes=None, trained_on=None):
    """Register the trained model again under a new name, with another graph, class list or training list."""
    original = find_version("shapes/1")
    lineage = read_lineage(original).model_copy(update={"job": uuid.uuid4().hex}, deep=True)
    lineage.blueprint.card.classes = classes or lineage.blueprint.card.classes
    if trained_on is not None:
        lineage.trained_on = save_training_list(trained_on, open_store(lineage.store))
    content = with_card(graph or fetch(original, GRAPH).read_bytes(), lineage.blueprint.card)
    return register(f"variant-{lineage.job[:8]}", original.run_id, lineage, content, b"")


def whole_release(store, name="lab"):
    """The release that stands in a store, with every file checked; or None."""
    if not (entry := Fleet(name, open_store(str(store))).state.newest):
        return None
    release = read_release(entry, open_store(str(store)))
    for file in (file for artifact in release.artifacts for file in (artifact, artifact.graph, artifact.checks)):
        assert hashlib.sha256(open_store(str(store)).get(file.key)).hexdigest() == file.sha256
    return release
