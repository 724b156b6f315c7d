"""docs/compatibility.md, from the tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from provision.model.facts import Gpu
from provision.model.settings import PIP
from provision.model.versions import cut, numbers
from provision.stack.builds import Build
from provision.stack.cards import Card, identify
from provision.stack.catalogue import builds_of
from provision.stack.cudnn import releases_for
from provision.stack.cudnn_limits import range_limit
from provision.stack.tables import BUILT_IN, Row

_HEAD = """\
# Compatibility

Written by `scripts/reference` from [the tables](../provision/stack/data), which name their sources. `*` marks a row
with a figure that no source confirmed. For one machine, ask `provision resolve`. [Versions](versions.md) says how to
add a release.
"""


def _range(versions: Iterable[str]) -> str:
    ordered = sorted(set(versions), key=numbers)
    return " to ".join(dict.fromkeys([*ordered[:1], *ordered[-1:]]))


def _marked(text: str, row: Row) -> str:
    return text + "*" * bool(row.get("unverified"))


def _table(title: str, columns: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"\n## {title}\n"
    for cells in (columns.split(" | "), ["---"] * len(columns.split(" | ")), *rows):
        yield "| " + " | ".join(cells) + " |"


def _card(capability: str) -> Card:
    return identify(BUILT_IN, Gpu("", "", capability, capability))


def _cards() -> Iterator[Sequence[str]]:
    for row in BUILT_IN.get("gpus", "architectures"):
        card = _card(row["cc"][min(1, len(row["cc"]) - 1)])  # the second is the common one
        frameworks = [
            _range(
                cut(build.version, 2)
                for build in builds_of(BUILT_IN, name, PIP, True)
                if build.runs_on(card) and not range_limit(BUILT_IN, [card], build.own_cudnn)
            )
            for name in ("torch", "tensorflow", "jax")
        ]
        ends = [f"from {card.first_driver}"] * bool(card.first_driver) + [f"to {card.last_driver}"] * bool(
            card.last_driver
        )
        cuda = f"{card.first_cuda} to {card.last_cuda}" if card.last_cuda else f"from {card.first_cuda}"
        yield (
            _marked(card.architecture, row),
            ", ".join(row["cc"]),
            " ".join(ends),
            card.open_modules,
            cuda,
            *frameworks,
        )


def _toolkits() -> Iterator[Sequence[str]]:
    for row in BUILT_IN.get("cuda", "toolkits"):
        cuda = row["cuda"]
        floors = [
            " / ".join(dict.fromkeys(BUILT_IN.driver_floor(cuda, native, windows) for native in (True, False)))
            for windows in (False, True)
        ]
        cudnn = _range(cut(release["cudnn"], 2) for release in releases_for(BUILT_IN, cuda))
        yield _marked(cuda, row), *floors, _range(row["ubuntu"]), row["max_gcc"], cudnn


def _series(builds: list[Build]) -> Iterator[Sequence[str]]:
    """Neighbouring series that differ in nothing shown share a row."""

    def cells(group: list[Build]) -> tuple[str, ...]:
        cudas = sorted({str(build.framework.cuda) for build in group}, key=numbers)
        system = (
            f"the system's, with cuDNN {group[-1].framework.cudnn}" if group[-1].framework.system_cuda else "its own"
        )
        pythons = _range(python for build in group for python in build.pythons)
        return pythons, ", ".join(cudas), system, min((build.glibc for build in group), key=numbers)

    series = [(name, list(group)) for name, group in groupby(builds, lambda build: cut(build.version, 2))]
    for shown, same in groupby(series, lambda entry: cells(entry[1])):
        entries = list(same)
        doubtful = any(build.unverified for _, group in entries for build in group)
        yield _range(name for name, _ in entries) + "*" * doubtful, *shown


def page() -> str:
    lines = [
        *_table(
            "Cards", "Architecture | Capability | Driver | Open modules | CUDA | PyTorch | TensorFlow | JAX", _cards()
        ),
        *_table("CUDA", "CUDA | Linux driver | Windows driver | Ubuntu | Newest gcc | cuDNN", _toolkits()),
        "\nA second driver is the floor under minor-version compatibility, which runs machine code but no PTX.",
    ]
    sources = {
        "PyTorch": "torch",
        "PyTorch from the `pytorch` channel": "torch",
        "TensorFlow": "tensorflow",
        "JAX": "jax",
    }
    for title, name in (sources | {"Caffe from `defaults`": "caffe"}).items():
        builds = builds_of(BUILT_IN, name, title.split("`")[1] if "`" in title else PIP, True)
        lines += _table(title, "Release | Python | Built for CUDA | Loads | Oldest glibc", _series(builds))
    return _HEAD + "\n".join(lines) + "\n"
