"""The network that a job starts from."""

from collections.abc import Mapping

import torch

from lightdet.data.uploads import fetch_upload
from lightdet.models.network import Network
from lightdet.models.pretrained import weights_file
from lightdet.models.weights import inherit_weights
from lightdet.registry.versions import WEIGHTS, fetch, find_version, read_lineage
from lightdet.spec.job import JobSpec
from lightdet.spec.model import Blueprint


def starting_network(spec: JobSpec, blueprint: Blueprint, uploaded: Mapping[str, str] | None = None) -> Network:
    """`uploaded` has backbones' weights that the client put in the store."""
    torch.manual_seed(spec.seed)
    network = Network(blueprint)
    if spec.init:
        parent = find_version(spec.init)
        inherit_weights(network, fetch(parent, WEIGHTS), read_lineage(parent).blueprint)
    elif uploaded and spec.model.pretrained and spec.model.backbone in uploaded:
        network.backbone.load_pretrained(fetch_upload(uploaded[spec.model.backbone]))
    elif path := weights_file(spec.model):
        network.backbone.load_pretrained(path)
    network.backbone.freeze(spec.model.freeze if spec.is_pretrained else 0)
    return network
