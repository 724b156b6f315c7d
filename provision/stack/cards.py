"""From a PCI id to what the card can run."""

from dataclasses import dataclass
from functools import lru_cache

from provision.model.facts import Gpu
from provision.model.versions import major, numbers
from provision.stack.tables import Tables, within


@dataclass(frozen=True)
class Card:
    """With no `architecture`, the tables do not know the card, and nothing is ruled out."""

    name: str
    capability: str | None = None
    architecture: str = ""
    first_cuda: str | None = None
    oldest_usable_cuda: str | None = None  # its code for an earlier chip of the same major runs too
    last_cuda: str | None = None
    first_driver: str | None = None
    last_driver: str | None = None
    open_modules: str = "optional"
    known_good_driver: str | None = None
    avoid_branches: tuple[str, ...] = ()
    unverified: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture}, {self.capability})" if self.architecture else self.name

    def runs_cuda(self, version: str) -> bool:
        return within(version, self.oldest_usable_cuda, self.last_cuda)

    def is_within(self, first: str | None, last: str | None = None) -> bool:
        return self.capability is None or within(self.capability, first, last)

    def runs_machine_code(self, targets: list[str]) -> bool:
        if self.capability is None:
            return True
        generation, revision = numbers(self.capability)
        return any(int(sm[:-1]) == generation and int(sm[-1]) <= revision for sm in targets)


@lru_cache(maxsize=256)
def identify(tables: Tables, gpu: Gpu) -> Card:
    product = tables.row("gpus", "products", id=gpu.device_id) or {}
    name = str(product.get("name") or gpu.name or f"NVIDIA GPU 10de:{gpu.device_id}").removeprefix("GeForce ")
    ranges = [r["cc"] for r in tables.get("gpus", "pci_ranges") if r["first"] <= gpu.device_id <= r["last"]]
    capability = gpu.capability or product.get("cc") or next(iter(ranges), None)
    architectures = tables.get("gpus", "architectures")
    found = next((r for r in architectures if capability in r["cc"]), None)
    if capability is None or found is None:
        return Card(name)
    relatives = [r for r in architectures if any(major(cc) == major(capability) for cc in r["cc"])]
    return Card(
        name=name,
        capability=capability,
        architecture=found["arch"].title(),
        first_cuda=found["first_cuda"],
        oldest_usable_cuda=min((r["first_cuda"] for r in relatives), key=numbers),
        last_cuda=found.get("last_cuda"),
        first_driver=found.get("first_driver"),
        last_driver=found.get("last_driver"),
        open_modules="required" if gpu.device_id in tables.get("gpus", "open_only") else found["open_modules"],
        known_good_driver=product.get("listed_from"),
        avoid_branches=tuple(product.get("not_in", ())),
        unverified=bool(found.get("unverified")),
    )
