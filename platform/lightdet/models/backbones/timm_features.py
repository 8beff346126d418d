"""Any timm network, as a feature extractor."""

from torch import nn

from lightdet.models.pretrained import timm_name
from lightdet.spec.model import ModelSpec
from lightdet_edge.errors import InputError


def timm_features(model: ModelSpec) -> nn.Module:
    import timm
    from timm.models import EfficientNetFeatures, MobileNetV3Features

    name = timm_name(model.backbone)
    try:
        body = timm.create_model(name, features_only=True)
    except RuntimeError as error:
        raise InputError(f"model.backbone: {name} cannot give feature maps: {error}") from None
    if body.pretrained_cfg.get("fixed_input_size"):
        raise InputError(f"model.backbone: {name} works at one input size only. Choose a convolutional backbone.")
    if not isinstance(body, MobileNetV3Features | EfficientNetFeatures):
        return body
    if model.neck == "ssd":
        # SSD taps the wide middle of a block (Howard et al., MobileNetV3).
        return timm.create_model(name, features_only=True, feature_location="expansion")
    if type(body.blocks[-1][0]).__name__ == "ConvBnAct":
        body.blocks[-1] = nn.Identity()  # The classifier's last 1×1 expansion: a neck would only narrow it again.
    return body
