"""What one run of apt would install, replace and remove."""

import re
from dataclasses import dataclass, field

from provision.model.change import PackageMove
from provision.model.driver_names import kernel_of_image
from provision.model.facts import Package

# Replacing any of these under a loaded module stops CUDA until a reboot.
_LIVE_DRIVER_PACKAGE = re.compile(r"libnvidia-compute.*|libcuda1.*|nvidia-(dkms|kernel|utils).*|nvidia-\d+")
_CUDA_RUNTIME_PREFIXES = ("cuda-cudart-", "libcudnn")
# Matches `Inst tree [2.0-1] (2.1-1 Ubuntu:24.04/noble [amd64])` and `Remv tree [2.0-1]`.
_SIMULATED_STEP = re.compile(
    r"(?m)^(?P<verb>Inst|Remv|Purg) (?P<name>\S+)"
    r"(?: \[(?P<old_version>[^\]]*)\])?"
    r"(?: \((?P<new_version>\S+)(?P<repositories>[^)\n]*))?"
)


@dataclass(frozen=True)
class Transaction:
    """The three dictionaries give versions by package name."""

    installs: dict[str, str] = field(default_factory=dict)  # new packages, and new versions of installed ones
    replaced: dict[str, str] = field(default_factory=dict)  # for those of `installs` that were there, the old version
    removals: dict[str, str] = field(default_factory=dict)
    from_nvidia: set[str] = field(default_factory=set, compare=False)  # the installs that its repository supplies

    @property
    def touched(self) -> list[str]:
        """The names of all the packages that are installed, replaced or removed."""
        return [*self.installs, *self.removals]

    @property
    def new_kernels(self) -> list[str]:
        """The releases, such as 6.8.0-90-generic, of the kernels that were not installed before."""
        kernels = []
        for name in self.installs:
            kernel = kernel_of_image(name)
            if kernel and name not in self.replaced:
                kernels.append(kernel)
        return kernels

    @property
    def replaces_driver(self) -> bool:
        return any(_LIVE_DRIVER_PACKAGE.fullmatch(name) for name in [*self.replaced, *self.removals])

    @property
    def is_disruptive(self) -> bool:
        """Whether programs that use the GPU would notice."""
        return self.replaces_driver or any(name.startswith(_CUDA_RUNTIME_PREFIXES) for name in self.removals)

    def applied_to(self, packages: dict[str, Package]) -> dict[str, Package]:
        """Return the packages as this transaction leaves them."""
        result = {name: package for name, package in packages.items() if name not in self.removals}
        for name, version in self.installs.items():
            # A hold that is released for a transaction is put back after it.
            was_held = name in packages and packages[name].held
            result[name] = Package(version, held=was_held)
        return result

    def beyond(self, packages: dict[str, Package]) -> "Transaction":
        """Return the part that is still to do on a host that has these packages.

        A simulation during a plan includes what earlier tasks will have done, and this takes that out again.
        """
        installs = {}
        replaced = {}
        for name, version in self.installs.items():
            present = packages.get(name)
            if present and present.installed and present.version == version:
                continue
            installs[name] = version
            if present:
                replaced[name] = present.version
        removals = {name: version for name, version in self.removals.items() if name in packages}
        return Transaction(installs, replaced, removals, self.from_nvidia)

    def counts(self) -> str:
        """Return a text such as `2 new, 1 removed packages`."""
        counts = {
            "new": len(self.installs) - len(self.replaced),
            "changed": len(self.replaced),
            "removed": len(self.removals),
        }
        parts = [f"{count} {label}" for label, count in counts.items() if count]
        noun = "package" if sum(counts.values()) == 1 else "packages"
        return f"{', '.join(parts)} {noun}"

    def moves(self) -> tuple[PackageMove, ...]:
        """Return the installs and then the removals, each in the order of their names."""
        moves = []
        for name, version in sorted(self.installs.items()):
            moves.append(PackageMove(name, before=self.replaced.get(name), after=version))
        for name, version in sorted(self.removals.items()):
            moves.append(PackageMove(name, before=version, after=None))
        return tuple(moves)

    def lines(self) -> tuple[str, ...]:
        """Return the moves as a plan shows them."""
        return tuple(str(move) for move in self.moves())


def parse_simulation(output: str) -> Transaction:
    """Parse the output of `apt-get --simulate`."""
    transaction = Transaction()
    for verb, name, old_version, new_version, repositories in _SIMULATED_STEP.findall(output):
        if verb != "Inst":
            transaction.removals[name] = old_version
            continue
        transaction.installs[name] = new_version
        if old_version:
            transaction.replaced[name] = old_version
        if "NVIDIA CUDA" in repositories:
            transaction.from_nvidia.add(name)
    return transaction
