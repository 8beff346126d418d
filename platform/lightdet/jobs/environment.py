"""What a client tells a cluster about its settings. It is never a credential."""

import json
import os
import re
import socket

import lightdet_edge
from lightdet.registry.connection import shown_uri
from lightdet.spec.settings import store_location
from lightdet_edge.errors import InputError

TRAINING_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "300",
    # At Ray's low priority, any busy process starves one thread, and all the others wait for it.
    "RAY_worker_niceness": "0",
    # Training runs off the main thread, where glibc would hand large tensors back to the kernel at each step.
    "MALLOC_ARENA_MAX": "1",
}
_FROM_CLIENT = "LIGHTDET_CLIENT_SETTINGS"
_ADDRESSES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION")
_PASSWORD_IN_URL = r"(?<=://)[^/\s]*@"


def cluster_environment() -> dict[str, str]:
    addresses = {name: re.sub(_PASSWORD_IN_URL, "", os.environ[name]) for name in _ADDRESSES if name in os.environ}
    addresses["MLFLOW_TRACKING_URI"] = shown_uri()
    return TRAINING_SETTINGS | {"LIGHTDET_STORE": store_location(), _FROM_CLIENT: json.dumps(addresses)}


def adopt_clients_settings() -> None:
    """Where a node has an address of its own, that stands: services often have other names inside a cluster."""
    has_endpoint = any(name.startswith("AWS_ENDPOINT_URL") for name in os.environ)
    for name, value in json.loads(os.environ.get(_FROM_CLIENT, "{}")).items():
        if not (has_endpoint and name.startswith("AWS_ENDPOINT_URL")):
            os.environ.setdefault(name, value)


def check_version(clients: str) -> None:
    if clients != lightdet_edge.__version__:
        raise InputError(
            f"{socket.gethostname()} has lightdet {lightdet_edge.__version__}, and the client has {clients}. "
            "Install the same on both."
        )


def redacted(text: str) -> str:
    """Libraries put addresses and settings in their messages, and logs are shared."""
    for name, value in os.environ.items():
        if re.search("SECRET|PASSWORD|TOKEN$|ACCESS_KEY", name) and len(value) >= 8:
            text = text.replace(value, "***")
    return re.sub(_PASSWORD_IN_URL, "", text)
