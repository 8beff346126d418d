"""The files that no engine here can run are held against their schemas, and against each other."""

import json
import re

import pytest
from kubernetes_validate import validate

from lightdet.spec.documents import read_yaml
from lightdet_edge import __version__
from support.servers import ROOT, tool
from support.stack import compose_config, make_secrets

PINS = dict(re.findall(r"(.+)==(.+)", (ROOT / "constraints.txt").read_text()))


def test_compose_has_no_default_secret_open_port_or_loose_image(tmp_path):
    if not tool("docker-compose"):
        pytest.skip("docker-compose is absent. `make tools` installs it.")
    (tmp_path / ".env").touch()
    assert "make-secrets.sh" in compose_config(tmp_path).stderr
    (tmp_path / ".env").unlink()
    assert [make_secrets(tmp_path).returncode for _ in range(2)] == [0, 1]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    services = json.loads(compose_config(tmp_path, "--profile=gpu").stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["bucket"]
    assert all(re.search(r":\d+\.\d+", service["image"]) for service in services.values())
    assert services["ray-gpu-worker"]["image"] == f"lightdet-ray:{__version__}"
    assert all((ROOT / service["build"]["dockerfile"]).is_file() for service in services.values() if "build" in service)


def test_kuberays_pods_fit_the_schema_and_the_head_knows_what_may_be_added():
    spec = read_yaml(ROOT / "infra/kuberay/cluster.yaml")["spec"]
    head, (group,) = spec["headGroupSpec"]["template"], spec["workerGroupSpecs"]
    for template in (head, group["template"]):
        validate({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **template}, "1.34", strict=True)
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    offered = {"cpus": int(limits["cpu"]), "gpus": int(limits["nvidia.com/gpu"]), "count": group["maxReplicas"]}
    assert json.loads(head["spec"]["containers"][0]["env"][0]["value"]) == [offered]
    assert spec["rayVersion"] == PINS["ray"]
