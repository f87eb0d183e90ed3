"""What the user asked for, handed from the command's options to the code that does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reading:
    """Which table to read, and how."""

    data: Path
    encoding: str
    decimal: str | None


@dataclass(frozen=True)
class Request:
    """An audit, as `audit` and `explain` both describe it."""

    reading: Reading
    actions: Path
    model: str
    favorable: str
    threshold: float | None
    features: Sequence[str] | None
    trust: Sequence[str]
    id_column: str | None
    groups: Sequence[str]
    cheapest: bool
    engine: str
    budget: int | None
    time_limit: float | None
    threads: int | None
    solver: str
    why: bool
