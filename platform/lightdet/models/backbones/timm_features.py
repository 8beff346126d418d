"""Any timm network, as a feature extractor."""

import timm
from timm.models import EfficientNetFeatures, MobileNetV3Features
from timm.models.mobilenetv3 import SqueezeExcite
from torch import Tensor, nn

from lightdet.models.pretrained import timm_name
from lightdet.spec.model import ModelSpec
from lightdet_edge.errors import InputError


class _SqueezeExcite(SqueezeExcite):
    """timm's mean has a channels-first gradient, which is slow to add to a channels-last one."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        means = x.permute(0, 2, 3, 1).mean((1, 2))[..., None, None]
        return x * self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))


def timm_features(model: ModelSpec) -> nn.Module:
    body = _extractor(model)
    for layer in body.modules():
        if type(layer) is SqueezeExcite:
            layer.__class__ = _SqueezeExcite
    return body


def _extractor(model: ModelSpec) -> nn.Module:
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
