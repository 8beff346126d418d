"""MLflow's web interface on the embedded registry."""

import os
import sys

from lightdet.registry.connection import artifact_root, connected, tracking_uri


def server_command(port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a server that listens on loopback only."""
    with connected():
        command = [sys.executable, "-P", "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": artifact_root() or "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return [*command, "--no-serve-artifacts"], os.environ | settings
