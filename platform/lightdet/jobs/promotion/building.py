"""A request becomes a release that is built, judged and written, but not yet signed."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from lightdet.data.dataset import Dataset
from lightdet.data.snapshot import load_snapshot, load_training_list, save_training_list
from lightdet.fleet import releases
from lightdet.fleet.gate import Refused, Verdict, judge
from lightdet.fleet.state import Entry
from lightdet.jobs.promotion import hardware
from lightdet.jobs.promotion.candidates import Candidates, default_precision
from lightdet.jobs.promotion.exam import Exam
from lightdet.registry.versions import GRAPH, ModelVersion, fetch, read_lineage, snapshot_store
from lightdet.spec.fleet import FleetSpec, TargetSpec
from lightdet.store import Store
from lightdet.training.reporting import Monitor, Progress
from lightdet_edge.building import Build
from lightdet_edge.bundles import write_bundle
from lightdet_edge.card import ModelCard
from lightdet_edge.errors import InputError, refuse, suggestion
from lightdet_edge.release import File
from lightdet_edge.runtimes import RUNTIMES


@dataclass(frozen=True)
class Request:
    version: ModelVersion
    fleet: FleetSpec
    dataset: Dataset | None
    """Its val split is scored. None means the model's own snapshot."""
    artifacts: Sequence[Path] = ()
    """Results from bench devices."""
    override: str | None = None
    replace: bool = False

    @cached_property
    def digest(self) -> str:
        packages = [RUNTIMES[t.runtime].package for t in self.fleet.targets if hardware.is_built_here(t)]
        parts = [
            self.version.model,
            self.version.files[GRAPH],
            self.fleet.model_dump_json(exclude={"data", "rollout", "signatures_last"}),
        ]
        parts += [self.dataset.content_hash if self.dataset else "", *map(_installed_version, packages)]
        parts += [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.artifacts]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _installed_version(package: str) -> str:
    return next((found.version for found in importlib.metadata.distributions(name=package)), "")


class Promoter:
    def __init__(self, request: Request, store: Store, monitor: Monitor, *, in_ray_job: bool = False) -> None:
        self._request, self._fleet, self._store, self._monitor = request, request.fleet, store, monitor
        lineage, graph = read_lineage(request.version), fetch(request.version, GRAPH).read_bytes()
        if in_ray_job:
            hardware.require_compilers(request.fleet.targets)
            hardware.join_cluster([target.resource for target in request.fleet.targets if target.resource])
        self._builds: dict[str, list[Build]] = {}
        self._card = _shipped_card(lineage.blueprint.card, request.fleet)
        holder = snapshot_store(lineage, store)
        self._trained_on = load_training_list(lineage.trained_on, holder)
        dataset = request.dataset or load_snapshot(lineage.snapshot, holder, "val")
        self._exam = Exam(graph, self._card.classes, dataset, self._trained_on, monitor)
        self._candidates = Candidates(
            graph,
            self._card,
            lambda: load_snapshot(lineage.snapshot, holder, "calibration").splits["calibration"],
            request.fleet,
            self._exam,
            monitor,
        )

    def write_kit(self, path: Path) -> list[str]:
        """For every target that has no hardware of its own within reach. Returns their names."""
        if not (targets := [target for target in self._fleet.targets if not (target.here or target.resource)]):
            raise InputError("Every target of this fleet has its hardware here or on a Ray node, so none needs a kit.")
        builds = [build for target in targets for build in self._candidates.of(target, timed=True)]
        write_bundle(path, builds, self._exam.split.digests, self._exam.split.files)
        return [target.name for target in targets]

    def propose(self, digest: str, base: Entry | None, engines: Mapping[str, File]) -> Entry:
        """Judge the builds against the fleet's `base` release, and write their files. Signing is the caller's."""
        request, store = self._request, self._store
        self._builds = self._builds or self._build_all(partial(releases.published_engine, engines, store))
        current, gate, chosen = releases.read_release(base, store) if base else None, [], []
        for target in self._fleet.targets:
            own = self._builds[target.name]
            verdicts = [judge(each, self._exam.evidence(each, current, store), self._fleet.policy) for each in own]
            verdicts[best := _choose(target, verdicts)].chosen = True
            gate += verdicts
            chosen.append(own[best])
        refused = any(verdict.chosen and verdict.failures for verdict in gate)
        if refused and not request.override:
            raise Refused(request.version.model, gate)
        self._monitor.progress(Progress(activity="Publishing"))
        return releases.write_release(
            self._fleet,
            request.version.model,
            save_training_list(self._trained_on, store),
            chosen,
            store,
            request=digest,
            gate=gate,
            override=request.override if refused else None,
        )

    def _build_all(self, published: Callable[[str], bytes | None]) -> dict[str, list[Build]]:
        builds, images, targets = {}, self._exam.split, self._fleet.targets
        for path in self._request.artifacts:
            own = hardware.from_bench(path, self._request.version.files[GRAPH], self._card, targets, images)
            builds[own[0].order.target] = own
        for target in [target for target in targets if target.name not in builds]:
            own = self._candidates.of(target, timed=bool(target.here or target.resource))
            self._monitor.progress(Progress(activity=f"Building and measuring {target.name}"))
            if target.resource:
                own = hardware.build_on_node(own, images, target.resource)
            elif hardware.is_built_here(target):
                own = [hardware.build_here(each, self._exam, published, own_hardware=target.here) for each in own]
            builds[target.name] = own
        return builds


def _choose(target: TargetSpec, verdicts: list[Verdict]) -> int:
    """The fastest that passes. If none does, the one that the target would have had unmeasured."""

    def rank(index: int) -> tuple[bool, float]:
        verdict = verdicts[index]
        return (
            (True, verdict.precision != default_precision(target)) if verdict.failures else (False, verdict.p50_ms or 0)
        )

    return min(range(len(verdicts)), key=rank)


def _shipped_card(card: ModelCard, fleet: FleetSpec) -> ModelCard:
    by_class = {"class_scores": fleet.class_scores} | {f"policy.{key}": value for key, value in fleet.policy}
    if problems := [
        f"{key}: the model has no class '{name}'. {suggestion(name, card.classes)}"
        for key, names in by_class.items()
        if isinstance(names, dict)
        for name in names
        if name not in card.classes
    ]:
        raise refuse(f"The fleet '{fleet.name}'", problems)
    score = card.score if fleet.score is None else fleet.score
    return card.model_copy(update={"score": score, "class_scores": fleet.class_scores})
