"""The gate: a fleet's policy, held against what a build was seen to do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from lightdet.evaluation.metrics import Metrics, Tally
from lightdet.spec.fleet import Policy
from lightdet_edge.building import Build
from lightdet_edge.errors import GateRefusal
from lightdet_edge.release import Precision

_CLASS_LIST = "the class list"


class Check(BaseModel):
    check: str
    value: float | str | None
    """None if it could not be measured here."""
    limit: str
    passed: bool | None

    @classmethod
    def at_most(cls, check: str, value: float | None, limit: float) -> "Check":
        return cls(
            check=check, value=value, limit=f"<= {limit:g}", passed=None if value is None else value <= limit + 1e-9
        )

    @classmethod
    def at_least(cls, check: str, value: float, limit: float) -> "Check":
        return cls(check=check, value=value, limit=f">= {limit:g}", passed=value >= limit - 1e-9)


class Verdict(BaseModel):
    """On one target in one precision."""

    target: str
    precision: Precision
    float_layers: int
    simulated: bool
    """True if the artifact could not run here, and its prepared graph stood in for it on ONNX Runtime."""
    ap: float | None
    """None if simulated."""
    p50_ms: float | None
    size: int
    checks: list[Check]
    chosen: bool = False

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


class Refused(GateRefusal):
    def __init__(self, model: str, verdicts: list[Verdict]) -> None:
        self.model, self.verdicts = model, verdicts
        lines = [
            f"{verdict.target}, {verdict.precision}: {check.check} is {shown(check.value)}, and must be {check.limit}."
            for verdict in verdicts
            if verdict.chosen
            for check in verdict.failures
        ]
        if any(check.check == _CLASS_LIST for verdict in verdicts for check in verdict.failures):
            lines.append("If your applications are ready for that: fleet update FLEET --set policy.same_classes=false")
        ending = "Nothing was published. To publish anyway, give --override REASON."
        super().__init__("\n  ".join([f"The gate refuses {model}:", *lines]) + f"\n{ending}")


def shown(value: float | str | None) -> str:
    return "not measured" if value is None else value if isinstance(value, str) else f"{value:.3f}"


@dataclass(frozen=True)
class Incumbent:
    """The release now on the fleet."""

    classes: list[str]
    both: tuple[Metrics, Metrics] | None
    """Its scores and the build's, on the images that neither model trained on; None if there are none."""


@dataclass(frozen=True)
class Evidence:
    metrics: Metrics
    registered: Metrics
    tallies: dict[str, Tally]
    """At the thresholds that ship."""
    incumbent: Incumbent | None


def judge(build: Build, evidence: Evidence, policy: Policy) -> Verdict:
    order, measures = build.order, build.measures
    checks = [
        Check.at_most("check inputs' error", measures.checks_error if measures else None, 1),
        *loss_checks(evidence.metrics, evidence.registered, policy),
        *_incumbent_checks(order.card.classes, evidence.incumbent, policy),
        *_threshold_checks(evidence.tallies, evidence.metrics.images, policy),
    ]
    if policy.min_ap is not None:
        checks.append(Check.at_least("AP", evidence.metrics.ap, policy.min_ap))
    if policy.max_p95_ms is not None:
        checks.append(Check.at_most("p95 latency, ms", measures.p95_ms if measures else None, policy.max_p95_ms))
    if policy.max_size_mb is not None:
        checks.append(Check.at_most("size, MB", len(build.artifact) / 1e6, policy.max_size_mb))
    return Verdict(
        **order.model_dump(include={"target", "precision", "float_layers"}),
        simulated=measures is None,
        ap=evidence.metrics.ap if measures else None,
        p50_ms=measures.p50_ms if measures else None,
        size=len(build.artifact),
        checks=checks,
    )


def loss_checks(metrics: Metrics, registered: Metrics, policy: Policy) -> Iterator[Check]:
    """What export and quantisation may cost."""
    if policy.max_ap_lost is not None:
        yield from _drops("lost", registered, metrics, policy.max_ap_lost)
    losses = {name: ap - (metrics.per_class[name] or 0) for name, ap in registered.per_class.items() if ap is not None}
    if policy.max_class_ap_lost is not None and losses:
        worst = max(losses, key=losses.__getitem__)
        yield Check.at_most(f"AP lost in the worst class ({worst})", losses[worst], policy.max_class_ap_lost)


def _drops(what: str, before: Metrics, after: Metrics, limit: float) -> Iterator[Check]:
    yield Check.at_most(f"AP {what}", before.ap - after.ap, limit)
    if before.mask_ap is not None:
        yield Check.at_most(f"mask AP {what}", before.mask_ap - (after.mask_ap or 0), limit)


def _incumbent_checks(classes: list[str], incumbent: Incumbent | None, policy: Policy) -> Iterator[Check]:
    if incumbent is None:
        return
    if policy.same_classes:
        changes = [f"+{n}" for n in classes if n not in incumbent.classes]
        changes += [f"-{n}" for n in incumbent.classes if n not in classes]
        same = classes == incumbent.classes
        value = "unchanged" if same else ", ".join(changes) or "reordered"
        yield Check(check=_CLASS_LIST, value=value, limit="unchanged (policy.same_classes)", passed=same)
    if policy.max_ap_below_current is None:
        return
    if incumbent.both:
        yield from _drops("below the current release", *incumbent.both, policy.max_ap_below_current)
    else:
        yield Check(
            check="the number of labelled images that neither model trained on",
            value="0",
            limit=">= 1 (see --data)",
            passed=False,
        )


def _threshold_checks(tallies: dict[str, Tally], images: int, policy: Policy) -> Iterator[Check]:
    def limited(limits: float | Mapping[str, float] | None) -> list[tuple[str, Tally, float]]:
        if isinstance(limits, Mapping):
            return [(f" of {name}", tallies.get(name, Tally(0, 0, 0)), limit) for name, limit in limits.items()]
        return [] if limits is None else [("", Tally(*map(sum, zip(*tallies.values(), strict=True))), limits)]

    for which, tally, limit in limited(policy.min_recall):
        yield Check.at_least(f"recall{which}", tally.found / max(tally.objects, 1), limit)
    for which, tally, limit in limited(policy.max_false_positives):
        yield Check.at_most(f"false positives{which} per image", tally.false / images, limit)
