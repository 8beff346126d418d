"""Fleets' definitions in the store."""

from lightdet.spec.fleet import FleetSpec
from lightdet.store import Store
from lightdet_edge.errors import InputError, suggestion


def _key(name: str) -> str:
    return f"fleets/{name}/fleet.json"


def create_fleet(spec: FleetSpec, store: Store) -> None:
    """Creating the same fleet again changes nothing."""
    if not store.create(_key(spec.name), spec.to_bytes()) and read_fleet(spec.name, store) != spec:
        raise InputError(f"The fleet '{spec.name}' exists, with other settings. `fleet update` changes them.")


def update_fleet(spec: FleetSpec, store: Store) -> None:
    read_fleet(spec.name, store)
    store.put(_key(spec.name), spec.to_bytes())


def list_fleets(store: Store) -> list[FleetSpec]:
    found = (store.read(_key(name), FleetSpec) for name in store.children("fleets"))
    return [fleet for fleet in found if fleet]


def read_fleet(name: str, store: Store) -> FleetSpec:
    names = store.children("fleets")
    if name in names and (fleet := store.read(_key(name), FleetSpec)):
        return fleet
    raise InputError(
        f"There is no fleet '{name}' in {store.uri('')}. {suggestion(name, names)} "
        "Make one with `lightdet-platform fleet create`."
    )
