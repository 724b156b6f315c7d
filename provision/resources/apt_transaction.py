"""What one run of apt would install, replace and remove."""

import re
from dataclasses import dataclass, field

from provision.model.change import PackageMove
from provision.model.driver_names import kernel_of_image
from provision.model.facts import Package

# Replacing any of these under a loaded module stops CUDA until a reboot.
_LIVE_DRIVER = re.compile(r"libnvidia-compute.*|libcuda1.*|nvidia-(dkms|kernel|utils).*|nvidia-\d+")
_STEP = re.compile(r"(?m)^(Inst|Remv|Purg) (\S+)(?: \[([^\]]*)\])?(?: \((\S+)([^)\n]*))?")


@dataclass(frozen=True)
class Transaction:
    installs: dict[str, str] = field(default_factory=dict)  # name -> version
    replaced: dict[str, str] = field(default_factory=dict)  # name -> the version that it had
    removals: dict[str, str] = field(default_factory=dict)
    from_nvidia: set[str] = field(default_factory=set, compare=False)  # the installs that its repository supplies

    @property
    def new_kernels(self) -> list[str]:
        kernels = [kernel_of_image(name) for name in self.installs if name not in self.replaced]
        return [kernel for kernel in kernels if kernel]

    @property
    def replaces_driver(self) -> bool:
        return any(_LIVE_DRIVER.fullmatch(name) for name in [*self.replaced, *self.removals])

    @property
    def is_disruptive(self) -> bool:
        """Whether programs that use the GPU would notice."""
        return self.replaces_driver or any(name.startswith(("cuda-cudart-", "libcudnn")) for name in self.removals)

    def applied_to(self, packages: dict[str, Package]) -> dict[str, Package]:
        """Return the packages as this leaves them. Holds are put back after a transaction."""
        result = {name: package for name, package in packages.items() if name not in self.removals}
        for name, version in self.installs.items():
            result[name] = Package(version, held=name in packages and packages[name].held)
        return result

    def beyond(self, packages: dict[str, Package]) -> "Transaction":
        """Without what earlier tasks will have done, which a simulation includes."""
        done = {
            name
            for name, package in packages.items()
            if package.installed and self.installs.get(name) == package.version
        }
        return Transaction(
            {name: version for name, version in self.installs.items() if name not in done},
            {name: packages[name].version for name in self.installs if name in packages and name not in done},
            {name: version for name, version in self.removals.items() if name in packages},
            self.from_nvidia,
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
    for verb, name, old, new, labels in _STEP.findall(output):
        if verb != "Inst":
            result.removals[name] = old
            continue
        result.installs[name] = new
        if old:
            result.replaced[name] = old
        if "NVIDIA CUDA" in labels:
            result.from_nvidia.add(name)
    return result
