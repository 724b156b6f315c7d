"""scripts/bench: each case in a sandbox of its own. It exits with 1 if a case misses its aim."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.bench.doctor_cases import doctor
from tests.bench.env_cases import locked_env
from tests.bench.file_cases import large_file, small_files
from tests.bench.growth_cases import alike_hosts, hostvars, lines, loop_items, output
from tests.bench.role_cases import far, first, hundreds, one, playbook, twenty
from tests.bench.stack_cases import offline, overlap, stack
from tests.bench.timing import MISSED
from tests.bench.tools import install_peers
from tests.sandbox import Sandbox

WITH_PEERS = (one, far, twenty, first, playbook)
GROWTH = (alike_hosts, hostvars, lines, loop_items, output)
OTHERS = (stack, small_files, large_file, locked_env, offline, hundreds, overlap, doctor)
CASES = {case.__name__: case for case in (*WITH_PEERS, *GROWTH, *OTHERS)}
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
if MISSED:
    sys.exit(f"Missed: {'; '.join(MISSED)}")
