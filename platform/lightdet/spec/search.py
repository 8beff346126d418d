"""A search: which keys of a job to vary, over what, and within which limits."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, model_validator

from lightdet.spec.base import Section
from lightdet.spec.job import JobSpec


class Range(Section):
    """`low` and `high`, or a list of `choices`."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    """Whether to search on a logarithmic scale."""
    choices: Annotated[list[Any], Field(min_length=2, max_length=100)] | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give choices, or low and high, not both")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give a list of choices, or a low that is under a high")
        elif self.log and self.low <= 0:
            raise ValueError("a logarithmic range must be above 0")
        return self


class SearchSpec(Section):
    space: dict[str, Range] = {}
    """Dotted keys of the job, each with its range or its list of choices. By default the preset's own."""
    trials: int | None = Field(None, ge=1, le=10_000)
    """The most settings to try. By default as many as the time allows."""
    final_share: float = Field(0.4, ge=0.05, le=0.9)
    """The share of `time` that goes to training the winner."""
    max_latency_ms: PositiveFloat | None = None
    """Of the graph, on one core of the machine that searches."""
    max_size_mb: PositiveFloat | None = None
    """Of the ONNX file in FP32."""

    @property
    def is_limited(self) -> bool:
        return bool(self.max_latency_ms or self.max_size_mb)


class JobFile(JobSpec):
    """All that a job file may hold. `search` is for `tune` alone."""

    search: SearchSpec = SearchSpec()
