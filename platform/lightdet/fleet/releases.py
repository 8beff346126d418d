"""A fleet's releases: immutable files, and a numbered history whose last entry says which one stands."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from lightdet.fleet.gate import Verdict
from lightdet.store import Store
from lightdet_edge.building import Build
from lightdet_edge.errors import LightdetError
from lightdet_edge.release import Artifact, File, Release
from lightdet_edge.stored import Stored


class Promotion(Stored):
    """An entry in a fleet's history."""

    fleet: str
    number: int
    release: str
    model: str
    request: str
    """A hash of all that was asked for. Asking for the same again changes nothing."""
    created: datetime
    gate: list[Verdict]
    override: str | None
    """The reason given for publishing what the gate refused."""


class _Built(Stored):
    """Where the engine of one build key lies, so that no machine builds it again."""

    file: File


def manifest_key(fleet: str, release: str) -> str:
    return f"fleets/{fleet}/releases/{release}.json"


def history(fleet: str, store: Store, *, last: int | None = None) -> list[Promotion]:
    """Oldest first."""
    names = store.children(f"fleets/{fleet}/history")[-last if last else 0 :]
    return [entry for name in names if (entry := store.read(f"fleets/{fleet}/history/{name}", Promotion))]


def latest(fleet: str, store: Store) -> Promotion | None:
    return next(iter(history(fleet, store, last=1)), None)


def read_release(entry: Promotion, store: Store) -> Release:
    key = manifest_key(entry.fleet, entry.release)
    return Release.parse(store.get(key), store.uri(key))


def fetch_file(file: File, store: Store) -> bytes:
    if hashlib.sha256(content := store.get(file.key)).hexdigest() != file.sha256:
        raise LightdetError(f"{store.uri(file.key)} is damaged: its hash is not the one in its release.")
    return content


def published_engine(key: str, store: Store) -> bytes | None:
    built = store.read(f"builds/{key}.json", _Built)
    return fetch_file(built.file, store) if built and store.exists(built.file.key) else None


def publish(
    fleet: str,
    model: str,
    trained_on: str,
    builds: Sequence[Build],
    store: Store,
    *,
    after: Promotion | None,
    request: str,
    gate: list[Verdict],
    override: str | None,
) -> Promotion | None:
    """Write the files, then the manifest, then the entry that follows `after`. None means that another came first."""
    chosen = {verdict.target: verdict for verdict in gate if verdict.chosen}
    artifacts = [_put_artifact(fleet, build, chosen[build.order.target], store) for build in builds]
    digest = hashlib.sha256("".join([request, *(artifact.sha256 for artifact in artifacts)]).encode()).hexdigest()
    name, order = f"{model.replace('/', '-')}-{digest[:8]}", builds[0].order
    shared = {"fleet": fleet, "release": name, "model": model, "created": datetime.now(UTC)}
    release = Release(
        **shared, model_sha256=order.model_sha256, trained_on=trained_on, card=order.card, artifacts=artifacts
    )
    store.create(manifest_key(fleet, name), release.to_bytes())
    entry = Promotion(**shared, number=after.number + 1 if after else 1, request=request, gate=gate, override=override)
    return entry if store.create(f"fleets/{fleet}/history/{entry.number:08d}.json", entry.to_bytes()) else None


def _put_artifact(fleet: str, build: Build, verdict: Verdict, store: Store) -> Artifact:
    def put(content: bytes, suffix: str) -> File:
        digest = hashlib.sha256(content).hexdigest()
        if not store.exists(key := f"fleets/{fleet}/artifacts/{digest}.{suffix}"):
            store.put(key, content)
        return File(key=key, sha256=digest, size=len(content))

    file = graph = put(build.graph, "onnx")
    if build.engine and build.host:
        file = put(build.engine, "engine")
        store.create(f"builds/{build.key(build.host)}.json", _Built(file=file).to_bytes())
    return Artifact(
        **dict(file),
        **build.order.model_dump(include={"target", "runtime", "precision", "float_layers", "workspace_mb", "batch"}),
        host=build.host,
        graph=graph,
        checks=put(build.checks, "npz"),
        ap=verdict.ap,
        p95_ms=build.measures.p95_ms if build.measures else None,
    )
