"""Backbone names, and where their ImageNet weights are. Short names need no torch, so jobs start sooner."""

from pathlib import Path

from lightdet.spec.model import ModelSpec
from lightdet_edge.errors import InputError, LightdetError, suggestion

TIMM_NAMES = {
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "mobilenetv3-small": "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3-large": "mobilenetv3_large_100.ra_in1k",
    "mobilenetv4-small": "mobilenetv4_conv_small.e2400_r224_in1k",
    "pp-lcnet": "lcnet_100.ra2_in1k",
    "ghostnet": "ghostnet_100.in1k",
    "darknet53": "darknet53.c2ns_in1k",
    "resnet50": "resnet50.a1_in1k",
}
OWN_BACKBONES = ("se-darknet53", "g-ghost-regnet")
_WEIGHTS = "model.safetensors"
_WAYS_ON = (
    "Give a local file with --set model.pretrained=FILE, or start from random weights with "
    "--set model.pretrained=false."
)


def is_own(model: ModelSpec) -> bool:
    """Whether the backbone is built here and not by timm, and so has no published weights."""
    return model.backbone in OWN_BACKBONES or (model.backbone == "darknet53" and model.backbone_width != 1)


def timm_name(backbone: str) -> str:
    if backbone in TIMM_NAMES:
        return TIMM_NAMES[backbone]
    import timm

    if not timm.is_model(backbone):
        known = [*TIMM_NAMES, *OWN_BACKBONES, *timm.list_models()]
        raise InputError(
            f"model.backbone: '{backbone}' is neither a short name nor timm's. {suggestion(backbone, known)}"
        )
    return backbone


def weights_file(model: ModelSpec) -> Path | None:
    """The backbone's starting weights, downloaded only if they are not cached. None means random weights."""
    if isinstance(model.pretrained, str):
        if not Path(model.pretrained).is_file():
            raise InputError(f"model.pretrained: {model.pretrained} does not exist.")
        return Path(model.pretrained)
    if not model.pretrained:
        return None
    repository = None if is_own(model) else _repository(model.backbone)
    if not repository:
        raise InputError(f"There are no published weights for this {model.backbone} backbone. {_WAYS_ON}")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, _WEIGHTS), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, _WEIGHTS))
    except Exception as error:  # The hub and its HTTP client fail in many types.
        cause = str(error).strip().partition("\n")[0]
        raise LightdetError(f"The weights of {repository} could not be downloaded: {cause}\n{_WAYS_ON}") from None


def _repository(backbone: str) -> str | None:
    name = timm_name(backbone)
    if backbone in TIMM_NAMES:
        return f"timm/{name}"
    import timm

    try:
        return getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    except RuntimeError as error:
        raise InputError(f"model.backbone: {error}") from None
