"""Finding conda wherever people have put it."""

import base64
from collections.abc import Iterable

from provision.engine.host import Host
from provision.facts.gather import gather
from provision.model.facts import SHARED_CONDA, Facts
from provision.transport.agent import call

_CONDAS = ["~/*/bin/conda", "/opt/*/bin/conda", "/opt/conda-users/{}/*/bin/conda", "/usr/local/*/bin/conda"]


def survey(host: Host, accounts: Iterable[str]) -> tuple[Facts, dict[str, list[str]]]:
    """With every conda that each account has, and the envs that each has registered."""
    prefixes, registered = dict[str, list[str]](), dict[str, list[str]]()
    for name in accounts:
        listing = call("find", name, patterns=["~/.conda/environments.txt"], content=1 << 20, follow=True)
        if "error" in (answer := host.agent.batch([listing])[0]):  # there is no such account
            continue
        text = "".join(base64.b64decode(x.get("content", "")).decode(errors="replace") for x in answer["value"])
        folders = [line for line in text.splitlines() if line.startswith("/")]
        patterns = [*(pattern.format(name) for pattern in _CONDAS), *(f"{folder}/condabin/conda" for folder in folders)]
        condas, alive = host.agent.ask_all(
            [call("find", name, patterns=each) for each in (patterns, [f"{x}/conda-meta/history" for x in folders])]
        )
        found = dict.fromkeys(each["path"].rsplit("/", 2)[0] for each in condas)
        prefixes[name] = [prefix for prefix in found if prefix != SHARED_CONDA.prefix]
        registered[name] = [each["path"].rsplit("/", 2)[0] for each in alive]
    return gather(host.agent, prefixes), registered
