"""A release's files in the store. They are immutable, and count for nothing until a signed state names them."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from lightdet.fleet.gate import Verdict
from lightdet.fleet.state import Entry
from lightdet.spec.fleet import FleetSpec
from lightdet.store import Store
from lightdet_edge.building import Build
from lightdet_edge.errors import LightdetError
from lightdet_edge.release import Artifact, File, Release
from lightdet_edge.stored import Stored


class Promotion(Stored):
    """The gate's report on a release."""

    fleet: str
    release: str
    model: str
    created: datetime
    gate: list[Verdict]
    override: str | None
    """The reason given for publishing what the gate refused."""


def fetch_file(file: File, store: Store) -> bytes:
    if hashlib.sha256(content := store.get(file.key)).hexdigest() != file.sha256:
        raise LightdetError(f"{store.uri(file.key)} is damaged: its hash is not the one in its release.")
    return content


def read_release(entry: Entry, store: Store) -> Release:
    return Release.parse(fetch_file(entry.manifest, store), store.uri(entry.manifest.key))


def read_promotion(entry: Entry, store: Store) -> Promotion:
    return Promotion.parse(fetch_file(entry.gate, store), store.uri(entry.gate.key))


def published_engine(engines: Mapping[str, File], store: Store, key: str) -> bytes | None:
    return fetch_file(engines[key], store) if key in engines and store.exists(engines[key].key) else None


def write_release(
    fleet: FleetSpec,
    model: str,
    trained_on: str,
    builds: Sequence[Build],
    store: Store,
    *,
    request: str,
    gate: list[Verdict],
    override: str | None,
) -> Entry:
    def put(content: bytes, folder: str, suffix: str) -> File:
        store.put((file := File.of(content, f"fleets/{fleet.name}/{folder}/{{}}.{suffix}")).key, content)
        return file

    chosen, artifacts, engines = {verdict.target: verdict for verdict in gate if verdict.chosen}, [], {}
    for build in builds:
        file = graph = put(build.graph, "artifacts", "onnx")
        if build.engine and build.host:
            file = engines[build.key(build.host)] = put(build.engine, "artifacts", "engine")
        artifacts.append(
            Artifact(
                **dict(file),
                **build.order.model_dump(include=set(Artifact.model_fields)),
                host=build.host,
                graph=graph,
                checks=put(build.checks, "artifacts", "npz"),
                ap=chosen[build.order.target].ap,
                p95_ms=build.measures.p95_ms if build.measures else None,
            )
        )
    digest = hashlib.sha256("".join([request, *(artifact.sha256 for artifact in artifacts)]).encode()).hexdigest()
    name, order = f"{model.replace('/', '-')}-{digest[:8]}", builds[0].order
    shared = {"fleet": fleet.name, "release": name, "model": model, "created": datetime.now(UTC)}
    release = Release(
        **shared,
        model_sha256=order.model_sha256,
        trained_on=trained_on,
        card=order.card,
        artifacts=artifacts,
        max_p95_ms=fleet.policy.max_p95_ms,
    )
    return Entry(
        release=name,
        model=model,
        request=request,
        manifest=put(release.to_bytes(), "releases", "json"),
        gate=put(Promotion(**shared, gate=gate, override=override).to_bytes(), "gates", "json"),
        unmeasured=[artifact.target for artifact in artifacts if artifact.ap is None],
        engines=engines,
    )
