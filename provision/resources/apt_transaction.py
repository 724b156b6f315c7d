"""What one run of apt would install, replace and remove."""

import re
from dataclasses import dataclass, field

from provision.model.change import PackageMove
from provision.model.facts import Package


@dataclass(frozen=True)
class Transaction:
    installs: dict[str, str] = field(default_factory=dict)  # name -> version
    replaced: dict[str, str] = field(default_factory=dict)  # name -> the version that it had
    removals: dict[str, str] = field(default_factory=dict)

    def beyond(self, packages: dict[str, Package]) -> "Transaction":
        """Without what earlier tasks will have done, which a simulation includes."""
        done = {
            name
            for name, package in packages.items()
            if package.installed and self.installs.get(name) == package.version
        }
        return Transaction(
            {name: version for name, version in self.installs.items() if name not in done},
            {name: version for name, version in self.replaced.items() if name not in done},
            {name: version for name, version in self.removals.items() if name in packages},
        )

    def counts(self) -> str:
        counts = {
            "new": len(self.installs) - len(self.replaced),
            "changed": len(self.replaced),
            "removed": len(self.removals),
        }
        total = sum(counts.values())
        parts = [f"{count} {what}" for what, count in counts.items() if count]
        return ", ".join(parts) + (" package" if total == 1 else " packages")

    def moves(self) -> tuple[PackageMove, ...]:
        installs = [
            PackageMove(name, self.replaced.get(name), version) for name, version in sorted(self.installs.items())
        ]
        return (*installs, *(PackageMove(name, version, None) for name, version in sorted(self.removals.items())))

    def lines(self) -> tuple[str, ...]:
        return tuple(map(str, self.moves()))


def parse_simulation(output: str) -> Transaction:
    result = Transaction()
    for verb, name, old, new in re.findall(r"(?m)^(Inst|Remv|Purg) (\S+)(?: \[([^\]]*)\])?(?: \((\S+))?", output):
        if verb != "Inst":
            result.removals[name] = old
        else:
            result.installs[name] = new
            result.replaced.update({name: old} if old else {})
    return result
