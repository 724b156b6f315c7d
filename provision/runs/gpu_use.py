"""`status --gpus`: who is using which card."""

from functools import partial

from provision import remote
from provision.engine.fleet import Fleet
from provision.facts import cards, pci
from provision.model.errors import HostError
from provision.transport.calls import Call

_TIMEOUT_SECONDS = 30


def _read_use(fleet: Fleet, name: str) -> None:
    agent = fleet.connect(fleet.targets[name]).agent
    queries = (cards.LOAD_QUERY, cards.PROCESSES_QUERY, cards.OWNERS_QUERY)
    calls = [Call(remote.commands.run, argv=query, timeout=_TIMEOUT_SECONDS) for query in queries]
    load, processes, owners = agent.ask_all(calls)
    if load["status"] == 0 and processes["status"] == 0:
        fleet.reports[name].cards = cards.parse_use(load["stdout"], processes["stdout"], owners["stdout"])
        return

    # A card that cannot be asked must not be shown as free.
    devices = agent.ask(Call(remote.probes.pci_devices, vendor=pci.NVIDIA_VENDOR))
    if any(pci.is_gpu(device) and not pci.is_passed_through(device) for device in devices):
        failed = load if load["status"] else processes
        said = (failed["stdout"] + failed["stderr"]).strip().splitlines()
        raise HostError("nvidia-smi cannot say who is using the cards", said[:2], "`provision doctor` says why")
    fleet.reports[name].cards = []


def read_use_of_all(fleet: Fleet) -> None:
    fleet.each(fleet.targets, partial(_read_use, fleet))
