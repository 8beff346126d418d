"""Online hard example mining, for every head."""

import torch
from torch import Tensor

from lightdet.spec.model import OhemSpec


@torch.no_grad()
def example_weights(loss: Tensor, positive: Tensor, ignored: Tensor, ohem: OhemSpec) -> Tensor:
    """Weigh each anchor's classification loss: 1 for positives, and 0 for the negatives that are not mined.

    Each image is mined on its own, so the result does not depend on how a batch is shared among workers.

    Args:
        loss: (images, anchors), not reduced.
        positive: (images, anchors) true where an anchor is matched to an object.
        ignored: (images, anchors) true where an anchor must not be taken for background.
    """
    negative = ~positive & ~ignored
    hardness = loss.masked_fill(~negative, -1)
    if ohem.fraction or ohem.ratio:
        pool, share = (negative, ohem.fraction) if ohem.fraction else (positive, ohem.ratio or 0)
        quota = (pool.sum(1, keepdim=True) * share).clamp(min=ohem.minimum)
        order = hardness.argsort(dim=1, descending=True, stable=True)
        within_quota = torch.arange(loss.shape[1], device=loss.device) < quota
        negative &= torch.empty_like(negative).scatter_(1, order, within_quota)
    weights = negative.to(loss.dtype)
    if ohem.exponent:
        weights *= (ohem.exponent * hardness / hardness.amax(1, keepdim=True).clamp(min=1e-9)).exp()
        # Their mean stays 1, so the exponent shifts effort among negatives and not away from positives.
        weights *= negative.sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)
    return weights + positive
