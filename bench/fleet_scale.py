"""`fleet status` over many devices on SeaweedFS, and what an idle agent costs.

python bench/fleet_scale.py [DEVICES]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import psutil
from botocore.config import Config

from common import table, timed
from lightdet.store import open_store
from lightdet_edge.protocol import Enrolment, Report, report_key

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.devices import EDGE, publish
from support.servers import seaweedfs

THREADS = 16


def serving_seconds(endpoint: str, names: list[str]) -> float:
    """The store's own time: bare connections fetch the listing and the reports, with everything signed beforehand."""
    client = boto3.client("s3", config=Config(signature_version="s3v4"))
    keys = [f"bench/{report_key('lab', name)}" for name in sorted(names)]
    pages = [
        client.generate_presigned_url(
            "list_objects_v2", {"Bucket": "team", "Prefix": "bench/reports/", "StartAfter": key}
        )
        for key in keys[::1000]
    ]
    urls = [client.generate_presigned_url("get_object", {"Bucket": "team", "Key": key}) for key in keys]

    def fetch(own: list[str]) -> None:
        connection = HTTPConnection(urlsplit(endpoint).netloc)
        for url in own:
            connection.request("GET", url.removeprefix(endpoint))
            assert (answer := connection.getresponse()).read() and answer.status == 200

    began = time.perf_counter()
    fetch(pages)
    list(ThreadPoolExecutor(THREADS).map(fetch, [urls[start::THREADS] for start in range(THREADS)]))
    return time.perf_counter() - began


def idle_agent(config: Path, folder: Path) -> list[tuple[str, str]]:
    command = [EDGE, "run", "--config", config, "--dir", folder, "--every", "0.1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
        assert json.loads(agent.stdout.readline())["release"]
        time.sleep(30)
        memory = psutil.Process(agent.pid).memory_info().rss
        agent.terminate()
    began = time.perf_counter()
    subprocess.run([EDGE, "sync", "--config", config, "--dir", folder], check=True, stdout=subprocess.DEVNULL)
    return [
        ("the agent's memory, after an install and some 300 polls", f"{memory / 1e6:.0f} MB"),
        ("`lightdet-edge sync` with nothing new", f"{time.perf_counter() - began:.1f} s"),
    ]


def measure(folder: Path, endpoint: str, count: int) -> list[tuple[str, str]]:
    names, store = [f"camera-{number}" for number in range(count)], open_store()
    (folder / "devices.csv").write_text("\n".join(["device", *names]))
    timed("fleet", "create", "lab")
    release = publish(1)
    enrolling = timed("fleet", "enroll", "lab", "--csv", folder / "devices.csv", "--out", folder / "files")[1]

    def report(name: str) -> None:
        key = Enrolment.parse((folder / f"files/{name}.json").read_bytes(), name).report_key
        own = Report(
            fleet="lab", device=name, time=time.time(), plan=3, agent="", release=release, target=None, since=0
        )
        store.put(report_key("lab", name), own.signed(key))

    list(ThreadPoolExecutor(THREADS).map(report, names))
    serving, (status, seconds) = serving_seconds(endpoint, names), timed("fleet", "status", "lab")
    assert status["counts"] == {"healthy": count}
    plan = max(listed.size for key, listed in store.listing("fleets/lab/signed/").items() if key.endswith("plan.json"))
    return [
        (f"`fleet enroll --csv`, {count:,} devices", f"{enrolling:.1f} s"),
        (f"`fleet status`, {count:,} reports", f"{seconds:.1f} s"),
        ("of which the store's own time to serve them", f"{serving:.1f} s"),
        (
            "the timestamp that a poll asks for, and the plan",
            f"{len(store.get('fleets/lab/signed/timestamp.json'))} and {plan} bytes",
        ),
        *idle_agent(folder / "files/camera-0.json", folder / "camera-0"),
    ]


def main(count: str = "10000") -> None:
    os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    with tempfile.TemporaryDirectory() as folder, seaweedfs(folder) as endpoint:
        os.environ |= {"AWS_ENDPOINT_URL": endpoint, "LIGHTDET_HOME": folder, "LIGHTDET_STORE": "s3://team/bench"}
        table(("measure", "result"), measure(Path(folder), endpoint, int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
