"""Necks: from a backbone's maps to one map for each of `model.strides`. A new one is a line in `NECKS`."""

from lightdet.models.necks.base import Neck
from lightdet.models.necks.concat import ConcatPyramid
from lightdet.models.necks.csp import CspPathAggregation
from lightdet.models.necks.hypercolumn import Hypercolumn
from lightdet.models.necks.pyramid import PathAggregation, Pyramid
from lightdet.models.necks.ssd import ExtraStages
from lightdet.models.necks.tapered import TaperedPyramid

NECKS: dict[str, type[Neck]] = {
    "tapered": TaperedPyramid,
    "fpn": Pyramid,
    "pan": PathAggregation,
    "ssd": ExtraStages,
    "concat": ConcatPyramid,
    "csp-pan": CspPathAggregation,
    "hypercolumn": Hypercolumn,
}
