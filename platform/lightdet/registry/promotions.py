"""What MLflow is told of a promotion. Telling it twice changes nothing."""

import re
from typing import Any

from lightdet.registry.connection import connected
from lightdet.registry.versions import ModelVersion, list_versions


def fleet_alias(fleet: str) -> str:
    """The fleet's name, as nearly as MLflow allows it."""
    alias = re.sub(r"[^\w-]", "_", fleet)
    return f"fleet-{alias}" if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE) else alias


def record_promotion(version: ModelVersion, fleet: str, release: str, report: dict[str, Any], standing: str) -> None:
    """Keep the gate's report with the model's run, and point the fleet's alias at the `standing` model alone."""
    alias, versions = fleet_alias(fleet), list_versions()
    with connected() as client:
        client.log_dict(version.run_id, report, f"promotions/{alias}/{report['number']}-{release}.json")
        client.set_model_version_tag(*version.model.split("/"), f"release.{alias}", release)
        for other in versions:
            name, number = other.model.split("/")
            if other.model == standing:
                client.set_registered_model_alias(name, alias, number)
            elif alias in other.aliases and name != standing.partition("/")[0] and alias in other.fleets:
                client.delete_registered_model_alias(name, alias)
