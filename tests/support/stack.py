"""docker-compose.yml's services, run natively on loopback with its own commands and settings."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from lightdet.jobs.processes import own_session
from support.commands import processes_of, wait_for
from support.datasets import put
from support.servers import ROOT, first_put, free_ports, tool, weed_ports

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None, key=lambda path: int(path.parent.name))
# The setting that keeps Ray on loopback also makes its command line refuse a second node, so only that sees another.
_RAY = f"""#!{sys.executable}
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {{"ENABLE_RAY_CLUSTER": True}})
scripts.main()
"""
_SERVICES = "postgres|seaweedfs|mlflow|ray-head|localhost|127.0.0.1"


def compose_config(folder, *flags):
    command = [tool("docker-compose"), "-f", ROOT / "docker-compose.yml", "--env-file", Path(folder, ".env"), *flags]
    return subprocess.run([*command, "config", "--format=json"], capture_output=True, text=True)


def make_secrets(folder):
    return subprocess.run([ROOT / "infra/make-secrets.sh", folder], capture_output=True)


def answers(url, **headers):
    with suppress(OSError), urlopen(Request(url, headers=headers), timeout=5) as answer:
        return answer.read() or True
    return None


class Stack:
    """`folder` must have a short path, as Ray's sockets lie in it."""

    def __init__(self, folder):
        self.folder, self._running = Path(folder), {}
        self.folder.chmod(0o755)
        put(self.folder / "bin/ray", _RAY).chmod(0o755)
        make_secrets(folder).check_returncode()
        self._ports = dict(zip(("5432", "8333", "5000", "6379", "8265"), map(str, free_ports(5)), strict=True))
        self._services = json.loads(self._local(compose_config(folder).stdout))["services"]
        self.client = dict(re.findall(r"export (\w+)=(.*)", self._local((self.folder / "client.env").read_text())))
        self.secrets = re.findall("=(.*)", (self.folder / ".env").read_text())
        self._weed_ports = weed_ports(self._ports["8333"])

    def _local(self, text):
        text = re.sub(r"(?<=[:=])(5432|8333|5000|6379|8265)\b", lambda found: self._ports[found[0]], text)
        text = re.sub(rf"\b({_SERVICES})(?=:\d{{4,5}}\b(?!\.))", "127.0.0.1", text)
        return re.sub(r"0\.0\.0\.0|\$+\(hostname -i\)", "127.0.0.1", text)

    def home(self, name):
        """Each service has its own, with what the image has."""
        (home := self.folder / name).mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        return home

    def _start(self, name, service, command, settings=(), **options):
        home = self.home(name)
        environment = {
            "PATH": f"{self.folder}/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(home),
            "LIGHTDET_HOME": str(home),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
            **{key: os.environ[key] for key in ("PYTHONPATH",) if key in os.environ},
            **self._services[service]["environment"],
            **dict(settings),
        }
        self._running[name] = running = ExitStack()
        log = running.enter_context((self.folder / f"{name}.log").open("ab"))
        command = list(map(str, command))
        return running.enter_context(own_session(command, env=environment, cwd=home, stdout=log, stderr=log, **options))

    def _await(self, name, process, condition):
        def is_ready():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
            return condition()

        wait_for(is_ready)

    def kill(self, name):
        self._running.pop(name).close()
        for process in processes_of(self.folder / name):  # Ray's jobs have sessions of their own.
            with suppress(Exception):
                process.kill()

    def close(self):
        for name in reversed(list(self._running)):
            self.kill(name)

    def start_postgres(self):
        settings, home = self._services["postgres"]["environment"], self.home("postgres")
        (home / "password").write_text(settings["POSTGRES_PASSWORD"])
        user = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        if user:
            shutil.chown(home, "postgres")
        flags = [f"--username={settings['POSTGRES_USER']}", f"--pwfile={home}/password", "--auth=scram-sha-256"]
        subprocess.run(
            [POSTGRES / "initdb", "--no-sync", *flags, home / "data"], check=True, capture_output=True, cwd=home, **user
        )
        port = self._ports["5432"]
        self._start(
            "postgres",
            "postgres",
            [POSTGRES / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""],
            **user,
        )
        create = [POSTGRES / "createdb", "-h", "127.0.0.1", "-p", port, "-U", settings["POSTGRES_USER"], "mlflow"]
        password = {"PGPASSWORD": settings["POSTGRES_PASSWORD"]}
        wait_for(lambda: not subprocess.run(create, env=password, capture_output=True).returncode, 60)

    def start_seaweedfs(self):
        own = [f"-dir={self.home('seaweedfs')}", "-master.volumeSizeLimitMB=64", "-volume.max=100", *self._weed_ports]
        self._start("seaweedfs", "seaweedfs", [tool("weed"), *self._services["seaweedfs"]["command"], *own])
        wait_for(lambda: answers(f"{self.client['AWS_ENDPOINT_URL']}/healthz"), 90)
        wait_for(lambda: not self._start("bucket", "bucket", self._services["bucket"]["command"]).wait(), 90)
        credentials = self.client["AWS_ACCESS_KEY_ID"], self.client["AWS_SECRET_ACCESS_KEY"]
        wait_for(lambda: first_put(self.client["AWS_ENDPOINT_URL"], "lightdet", *credentials), 90)

    def start_mlflow(self):
        server = self._start("mlflow", "mlflow", self._services["mlflow"]["command"])
        self._await("mlflow", server, lambda: answers(f"{self.client['MLFLOW_TRACKING_URI']}/health"))

    def start_node(self, name, *flags, **settings):
        service, before = "ray-head" if name == "head" else "ray-worker", self.live_nodes()
        ports = ("dashboard-agent-listen-port", "ray-client-server-port")[: 1 + (name == "head")]
        own = [f"--{flag}={port}" for flag, port in zip(ports, free_ports(2), strict=False)]
        own += ["--num-cpus=1", "--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"]
        own += [f"--temp-dir={self.folder}/ray"] * (name == "head")
        *shell, script = self._services[service]["command"]
        node = self._start(name, service, [*shell, " ".join([script, *own, *flags])], settings)
        self._await(name, node, lambda: self.live_nodes() - before)

    def ray_api(self, path):
        token = {"Authorization": f"Bearer {self.client['RAY_AUTH_TOKEN']}"}
        return answers(f"{self.client['RAY_ADDRESS']}{path}", **token)

    def live_nodes(self):
        nodes = json.loads(self.ray_api("/api/v0/nodes") or "{}").get("data", {}).get("result", {}).get("result", [])
        return {node["node_id"] for node in nodes if node["state"] == "ALIVE"}

    def start_all(self):
        self.start_postgres()
        self.start_seaweedfs()
        self.start_mlflow()
        self.start_node("head")
        self.start_second_node()

    def start_second_node(self):
        self.start_node("node", """--resources='{"bench": 1}'""")
