"""What reading and checking have to say about a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lightdet_edge.errors import refuse

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
_ERRORS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    file: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def raise_errors(findings: Sequence[Finding]) -> None:
    if errors := [str(finding) for finding in findings if finding.severity == "error"]:
        raise refuse("The dataset", errors, shown=_ERRORS_SHOWN)
