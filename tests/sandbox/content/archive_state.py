"""Which kernels and drivers one Ubuntu release has in its archive at one time, and how that moves on."""

from dataclasses import dataclass, field

from ..errors import SandboxError
from ..sources import data, numbers

FIRST_ABI_OF_A_SERIES = 15


@dataclass
class Abi:
    name: str  # such as 6.8.0-90
    gcc: str
    signed: dict[str, str]  # the driver release of each branch that has signed modules for it
    rebuilds: int = 0  # how often those modules were built again, for a later driver release
    published_later: bool = False

    @property
    def kernel(self) -> str:
        return f"{self.name}-generic"

    @property
    def upstream(self) -> str:
        return self.name.partition("-")[0]

    @property
    def number(self) -> int:
        return int(self.name.partition("-")[2])


@dataclass
class ArchiveState:
    release: str
    kernels: dict[str, list[Abi]]  # by flavour, oldest first
    drivers: dict[str, str]  # the release of each live branch, such as 580 or 580-server
    transitional: dict[str, tuple[str, str]] = field(default_factory=dict)  # the release and the successor

    @classmethod
    def today(cls, release: str) -> "ArchiveState":
        facts = data("releases")[release]
        kernels = {}
        for flavour, series in facts["kernels"].items():
            kernels[flavour] = []
            for name in series["versions"]:
                signed = facts.get("earlier_drivers", {}).get(name, facts["drivers"])
                kernels[flavour].append(Abi(name, series["gcc"], dict(signed)))
        return cls(release, kernels, dict(facts["drivers"]), dict(facts.get("transitional", {})))

    @classmethod
    def when_newest(cls, release: str, abi_name: str) -> "ArchiveState":
        """Return what the archive offered while this ABI was the newest of its flavour."""
        for flavour, abis in cls.today(release).kernels.items():
            for abi in abis:
                if abi.name == abi_name:
                    return cls(release, {flavour: [abi]}, abi.signed)
        raise SandboxError(f"Ubuntu {release} has no kernel {abi_name}")

    def add_kernel(self, series: str | None) -> Abi:
        """Publish the next ABI of the release's first flavour, or the first ABI of another series."""
        abis = next(iter(self.kernels.values()))
        newest = abis[-1]
        name, gcc = f"{newest.upstream}-{newest.number + 1}", newest.gcc
        if series and f"{series}.0" != newest.upstream:
            if numbers(series) < numbers(newest.upstream):
                raise SandboxError(f"the series {series} is older than the newest kernel, {newest.name}")
            name, gcc = f"{series}.0-{FIRST_ABI_OF_A_SERIES}", self._other_gcc(newest.gcc)
        abis.append(Abi(name, gcc, dict(self.drivers), published_later=True))
        return abis[-1]

    def end_branch(self, branch: str, successor: str) -> None:
        """Turn a branch transitional. Its -server twin follows, if the successor has one too."""
        for name in (branch, successor):
            if name not in self.drivers:
                raise SandboxError(f"{name} is no live branch of {self.release}; these are: {', '.join(self.drivers)}")
        for ending in ("", "-server"):
            if branch + ending in self.drivers and successor + ending in self.drivers:
                last_release = self.drivers.pop(branch + ending)
                self.transitional[branch + ending] = (next_release(last_release), successor + ending)

    def advance_drivers(self) -> None:
        for branch, driver_release in self.drivers.items():
            self.drivers[branch] = next_release(driver_release)

    def rebuild_signed_modules(self) -> None:
        """Tie the newest ABI of each flavour to the live drivers. Older ABIs keep the modules that they have."""
        for abis in self.kernels.values():
            newest = abis[-1]
            if newest.signed != self.drivers:
                newest.signed = dict(self.drivers)
                newest.rebuilds += 1

    def _other_gcc(self, current: str) -> str:
        """Return the newest compiler that is neither the release's default nor the one in use."""
        candidates = [gcc for gcc in data("releases")[self.release]["gcc"][1:] if gcc != current]
        return max(candidates, key=numbers)


def next_release(driver_release: str) -> str:
    """Return 580.179.04 for 580.178.04."""
    parts = driver_release.split(".")
    parts[1] = str(int(parts[1]) + 1)
    return ".".join(parts)
