"""Fleets and their releases in the store: immutable files under `fleets/NAME`, and one pointer."""

from lightdet.spec.fleet import FleetSpec
from lightdet.store import Store
from lightdet_edge.errors import InputError, suggestion
from lightdet_edge.release import Release
from lightdet_edge.stored import Stored


class Pointer(Stored):
    release: str


def create_fleet(spec: FleetSpec, store: Store) -> None:
    """Creating the same fleet again changes nothing."""
    if not store.create(f"fleets/{spec.name}/fleet.json", spec.to_bytes()):
        existing = read_fleet(spec.name, store)
        if set(existing.targets) != set(spec.targets):
            raise InputError(f"The fleet '{spec.name}' exists, for {', '.join(existing.targets)}. Choose another name.")


def list_fleets(store: Store) -> list[FleetSpec]:
    found = (store.read(f"fleets/{name}/fleet.json", FleetSpec) for name in store.children("fleets"))
    return [fleet for fleet in found if fleet]


def read_fleet(name: str, store: Store) -> FleetSpec:
    names = store.children("fleets")
    if name in names and (fleet := store.read(f"fleets/{name}/fleet.json", FleetSpec)):
        return fleet
    raise InputError(
        f"There is no fleet '{name}' in {store.uri('')}. {suggestion(name, names)} "
        "Make one with `lightdet-platform fleet create`."
    )


def manifest_key(fleet: str, release: str) -> str:
    return f"fleets/{fleet}/releases/{release}.json"


def current_release(fleet: str, store: Store) -> Release | None:
    pointer = store.read(f"fleets/{fleet}/current.json", Pointer)
    return store.read(manifest_key(fleet, pointer.release), Release) if pointer else None


def publish(release: Release, files: dict[str, bytes], store: Store) -> Release:
    """Write the artifacts, then the manifest, then move the pointer. Returns the release that stands."""
    for key, content in files.items():
        store.put(key, content)
    key = manifest_key(release.fleet, release.release)
    store.create(key, release.to_bytes())
    store.put(f"fleets/{release.fleet}/current.json", Pointer(release=release.release).to_bytes())
    return Release.parse(store.get(key), store.uri(key))
