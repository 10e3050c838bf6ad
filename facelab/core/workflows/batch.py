"""The outcome of a job over many scans or files."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Batch:
    """A batch goes on past a bad scan or file."""

    done: list[int] = field(default_factory=list)  # scan ids
    failures: list[str] = field(default_factory=list)  # each names its scan or file, and the cause
    notes: list[str] = field(default_factory=list)  # what the user should know of those that worked
