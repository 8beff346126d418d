"""What MLflow is told of a promotion. Telling it twice changes nothing."""

import re
from typing import Any

from lightdet.registry.connection import connected
from lightdet.registry.versions import ModelVersion, list_versions


def fleet_alias(fleet: str) -> str:
    """The fleet's name, as nearly as MLflow allows it."""
    alias = re.sub(r"[^\w-]", "_", fleet)
    return f"fleet-{alias}" if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE) else alias


def record_promotion(version: ModelVersion, fleet: str, release: str, report: dict[str, Any]) -> None:
    """Keep the gate's report with the model's run."""
    with connected() as client:
        client.log_dict(version.run_id, report, f"promotions/{fleet_alias(fleet)}/{release}.json")
        client.set_model_version_tag(*version.model.split("/"), f"release.{fleet_alias(fleet)}", release)


def point_alias(fleet: str, model: str | None) -> None:
    """Leave the fleet's alias on `model` alone. One that a user put on a model that the fleet never had stays."""
    alias = fleet_alias(fleet)
    for version in list_versions():
        name, number = version.model.split("/")
        is_replaced = model is not None and name == model.partition("/")[0]
        # Only a change connects, since importing MLflow takes seconds.
        if version.model == model and alias not in version.aliases:
            with connected() as client:
                client.set_registered_model_alias(name, alias, number)
        elif alias in version.aliases and alias in version.fleets and not is_replaced:
            with connected() as client:
                client.delete_registered_model_alias(name, alias)
