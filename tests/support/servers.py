"""Real servers on loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.commands import wait_for

ROOT = Path(__file__).parents[2]
STS = {
    "tokenDuration": "1h",
    "maxSessionLength": "1h",
    "issuer": "test",
    "signingKey": "dGVzdHRlc3R0ZXN0dGVzdHRlc3R0ZXN0dGVzdHRlc3Q=",
}


def tool(name):
    return shutil.which(name, path=ROOT / ".tools/bin") or (name != "python3.10" and shutil.which(name))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def policy(name, **names):
    """One of the shipped S3 policies, filled in as the docs say."""
    text = (ROOT / f"infra/s3/{name}-policy.json").read_text()
    for word, value in names.items():
        text = text.replace(word, value)
    return text


def weed_ports(s3):
    flags = [f"-{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    flags.append("-s3.port.grpc")
    return [f"-s3.port={s3}", *(f"{flag}={port}" for flag, port in zip(flags, free_ports(7), strict=True))]


def first_put(endpoint, bucket, key="test", secret="test"):
    config = Config(retries={"total_max_attempts": 1}, read_timeout=5)
    client = boto3.client(
        "s3", endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key=secret, config=config
    )
    with suppress(BotoCoreError, ClientError):
        with suppress(client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket=bucket)
        return client.put_object(Bucket=bucket, Key="ready", Body=b"ready")
    return None


@contextmanager
def seaweedfs(folder, users=()):
    """Gives the endpoint of a server with the bucket `team`. `users` maps names, also their keys, to policies."""
    identities = [{"name": "admin", "actions": ["Admin"], "credentials": [{"accessKey": "test", "secretKey": "test"}]}]
    identities += [
        {"name": name, "policyNames": [name], "credentials": [{"accessKey": name, "secretKey": name}]} for name in users
    ]
    policies = [{"name": name, "document": json.loads(text)} for name, text in dict(users).items()]
    (rules := Path(folder, "iam.json")).write_text(
        json.dumps({"policy": {"defaultEffect": "Deny"}, "policies": policies, "sts": STS})
    )
    (config := Path(folder, "identities.json")).write_text(json.dumps({"identities": identities}))
    (port,) = free_ports(1)
    command = [tool("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *weed_ports(port)]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
    command += ["-s3", "-s3.port.iceberg=0", f"-s3.config={config}", *[f"-s3.iam.config={rules}"] * bool(users)]
    with Path(folder, "log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            wait_for(lambda: first_put(f"http://127.0.0.1:{port}", "team"), 90)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
