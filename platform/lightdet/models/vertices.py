"""Poly-YOLO's polygons (Hurtik et al., 2020): a vertex in each of 24 sectors round the box's centre."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightdet.models.boxes import centres_of, sizes_of
from lightdet.models.coding import MAX_LOG_SCALE

SECTORS = 24
SECTOR_ANGLE = 2 * math.pi / SECTORS
LOSS_WEIGHT = 0.2
_TOKEN_WIDTH = 32
_TYPICAL_DISTANCE = 0.38


def _units(boxes_xyxy: Tensor, frame: str) -> Tensor:
    """(..., 2) the pixels across and down in a distance of 1, which is the box's diagonal in either frame."""
    sizes = sizes_of(boxes_xyxy)
    if frame == "box":
        return sizes * math.sqrt(2)
    return ((sizes * sizes) @ sizes.new_ones(2, 2)).sqrt()


@torch.no_grad()
def encode_polygons(outlines: Tensor, boxes_xyxy: Tensor, frame: str) -> Tensor:
    """The farthest point in each sector.

    Args:
        outlines: (..., points, 2) in any order.
        frame: as `model.vertex_frame`.

    Returns:
        (..., 3, sectors): log distance over the box's diagonal; place in the sector, from 0 to 1; and 1 where
        the sector holds a point.
    """
    rays = outlines - centres_of(boxes_xyxy)[..., None, :]
    x, y = (rays / _units(boxes_xyxy, frame).clamp(min=1e-3)[..., None, :]).unbind(-1)
    distance, turns = torch.hypot(x, y), torch.atan2(y, x) / SECTOR_ANGLE % SECTORS
    sector = turns.long().clamp(max=SECTORS - 1)
    empty = distance.new_zeros(*distance.shape[:-1], SECTORS)
    farthest = empty.scatter_reduce(-1, sector, distance, "amax")
    place = empty.scatter_reduce(-1, sector, (turns - sector) * (distance == farthest.gather(-1, sector)), "amax")
    log_distance = farthest.clamp(min=0.01).log()
    return torch.stack([log_distance, place, (farthest > 0).to(place.dtype)], -2)


def _turning_matrix() -> Tensor:
    """Takes each sector's reach, sidestep and confidence to each vertex's x, y and confidence."""
    matrix = torch.zeros(3, SECTORS, SECTORS, 3)
    for sector in range(SECTORS):
        cos, sin = math.cos((sector + 0.5) * SECTOR_ANGLE), math.sin((sector + 0.5) * SECTOR_ANGLE)
        matrix[:, sector, sector] = torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return matrix.view(3 * SECTORS, 3 * SECTORS)


_TURNING = _turning_matrix()
_TO_EVERY_VERTEX = torch.eye(3).repeat(1, SECTORS)


def decode_polygons(raw: Tensor, boxes_xyxy: Tensor, frame: str) -> Tensor:
    """(images, n, 3, sectors) raw outputs → (images, n, sectors, 3) x, y and confidence, in order of angle."""
    log_distance, place, confidence = raw.flatten(2).split(SECTORS, 2)
    distance = log_distance.clamp(max=MAX_LOG_SCALE).exp()
    # Within a sector the turn is under 7.5°, so these terms stand in for its sine and cosine to 0.04%.
    turn = (place.sigmoid() - 0.5) * SECTOR_ANGLE
    sidestep = distance * turn
    parts = torch.cat([distance - sidestep * turn * 0.5, sidestep, confidence.sigmoid()], 2)
    # Products interleave and repeat the values. In ONNX Runtime a transpose alone takes fifteen times as long.
    turning, repeat = _TURNING.to(raw.device), _TO_EVERY_VERTEX.to(raw.device)
    units = _units(boxes_xyxy, frame)
    scales = torch.cat([units, units[..., :1] * 0 + 1], 2) @ repeat
    vertices = parts @ turning * scales + centres_of(boxes_xyxy) @ repeat[:2]
    return vertices.view(-1, int(raw.shape[1]), SECTORS, 3)


def polygon_loss(raw: Tensor, target: Tensor) -> Tensor:
    """Both are (..., 3, sectors). Returns (...), summed over the sectors."""
    log_distance, place, confidence = raw.unbind(-2)
    true_distance, true_place, present = target.unbind(-2)
    vertex = (log_distance - true_distance).square()
    vertex = vertex + F.binary_cross_entropy_with_logits(place, true_place, reduction="none")
    presence = F.binary_cross_entropy_with_logits(confidence, present, reduction="none")
    return LOSS_WEIGHT * (present * vertex + presence).sum(-1)


class _VertexAttention(nn.Module):
    """Makes a token for each vertex, and lets one object's vertices attend to each other."""

    def __init__(self, inputs: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.tokens = nn.Linear(inputs, SECTORS * _TOKEN_WIDTH)
        self.projections = nn.Linear(_TOKEN_WIDTH, 3 * _TOKEN_WIDTH)
        self.output = nn.Linear(_TOKEN_WIDTH, 3)

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.tokens(features).relu().reshape(-1, SECTORS, _TOKEN_WIDTH)
        by_head = self.projections(tokens).reshape(-1, SECTORS, 3 * self.heads, _TOKEN_WIDTH // self.heads)
        query, key, value = by_head.transpose(1, 2).split(self.heads, 1)
        attention = (query @ key.transpose(2, 3) * (_TOKEN_WIDTH // self.heads) ** -0.5).softmax(-1)
        attended = (attention @ value).transpose(1, 2).reshape(-1, SECTORS, _TOKEN_WIDTH)
        return self.output(tokens + attended).transpose(1, 2)


class VertexHead(nn.Module):
    """Predicts an outline from one cell's features. It runs only for chosen anchors, never over a whole map."""

    def __init__(self, width: int, slots: int, layers: int) -> None:
        super().__init__()
        self.slots = slots
        self.first = nn.Linear(width, slots * (3 * SECTORS if layers == 1 else width))
        self.rest: nn.Module = nn.Identity()
        if layers > 1:
            self.rest = nn.Sequential(
                nn.ReLU(), _VertexAttention(width) if layers > 2 else nn.Linear(width, 3 * SECTORS)
            )
        last = [layer for layer in self.modules() if isinstance(layer, nn.Linear)][-1]
        start = torch.tensor([math.log(_TYPICAL_DISTANCE), 0, 2]).repeat_interleave(1 if layers > 2 else SECTORS)
        last.bias = nn.Parameter(start.repeat(slots if layers == 1 else 1))

    def forward(self, features: Tensor, slots: Tensor) -> Tensor:
        """(images, n, width) features and (images, n) slots → (images, n, 3, sectors)."""
        count, hidden = int(features.shape[1]), self.first(features.flatten(0, 1))
        if self.slots > 1:
            own = slots[..., None] == torch.arange(self.slots, device=slots.device)
            hidden = (
                hidden.reshape(-1, count, self.slots, self.first.out_features // self.slots)
                * own[..., None].to(hidden.dtype)
            ).sum(2)
        return self.rest(hidden).reshape(-1, count, 3, SECTORS).float()
