"""What the leading worker leaves for the driver to register: the graph, the weights and the report."""

from lightdet.data.cache import FittedImages
from lightdet.evaluation.analysis import Analysis
from lightdet.evaluation.metrics import ap_by_size
from lightdet.jobs.records import JobFolder
from lightdet.models.network import Network
from lightdet.models.rounding import settle_weights
from lightdet.models.weights import weights_bytes
from lightdet.registry.versions import GRAPH, REPORT, WEIGHTS
from lightdet.training.reporting import Outcome
from lightdet_edge.detections import Detections

_IMAGES_CHECKED = 2


def hand_over(
    folder: JobFolder, network: Network, outcome: Outcome, found: list[Detections], val: FittedImages
) -> None:
    # Only the leader needs these, and not before its first step.
    from lightdet.export.graph import export_graph
    from lightdet.reports.model_page import model_page

    blueprint, analysis = network.blueprint, Analysis.of(val.split, found)
    if blueprint.model.score is None:
        blueprint.card.score = analysis.best_score() or blueprint.card.score
    outcome.score = blueprint.card.score
    settle_weights(network)
    folder.store.put(folder.key(GRAPH), export_graph(network, val.inputs(_IMAGES_CHECKED)))
    folder.store.put(folder.key(WEIGHTS), weights_bytes(network))
    folder.outbox.flush()
    by_size = ap_by_size(val.split, blueprint.card.classes, found)
    page = model_page(folder.job, blueprint, outcome, folder.epochs_after(0)[: outcome.epochs], analysis, by_size, val)
    folder.store.put(folder.key(REPORT), page.to_bytes())
    folder.put("outcome.json", outcome)
