"""scripts/bench: each case in a sandbox of its own."""

import argparse
import tempfile
from pathlib import Path

from tests.bench.doctor_cases import doctor
from tests.bench.role_cases import far, first, hundreds, one, playbook, twenty
from tests.bench.stack_cases import offline, overlap, stack
from tests.bench.tools import install_peers
from tests.sandbox import Sandbox

WITH_PEERS = (one, far, twenty, first, playbook)
CASES = {case.__name__: case for case in (*WITH_PEERS, stack, offline, hundreds, overlap, doctor)}
PEERS = ["pyinfra", "mitogen", "ansible"]

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {', '.join(CASES)}")
parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
arguments = parser.parse_args()
if unknown := set(arguments.cases) - CASES.keys():
    parser.error(f"there is no case {unknown.pop()}; there are: {', '.join(CASES)}")
cases = [CASES[name] for name in arguments.cases or CASES]
if arguments.peers and set(cases) & set(WITH_PEERS):
    install_peers()
for case in cases:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Sandbox(Path(folder, "sandbox")) as sandbox:
        case(sandbox, Path(folder), arguments.peers)
