"""What the parts of `capture` have to tell besides their variables."""

from dataclasses import dataclass, field
from typing import Any

from provision.model.summary import Loss

Variables = dict[str, Any]


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)  # what the user should know of the variables
    roles: list[str] = field(default_factory=list)  # the optional roles that the variables need
    covered: list[str] = field(default_factory=list)  # the paths that a rebuild brings back
    losses: list[Loss] = field(default_factory=list)  # those that a search of the disk would not show
    not_searched: list[str] = field(default_factory=list)
