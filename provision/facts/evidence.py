"""The readings that tell why a driver does not work. Those that need root come back empty without it."""

import base64
import re
from typing import Any

from provision.model.diagnosis import Evidence, rival_drivers
from provision.model.facts import Facts
from provision.transport.agent import Agent, call

BUILD_LOGS = call("find", patterns=["/var/lib/dkms/nvidia*/*/build/make.log"], content=16 << 20)
_KERNEL_LOG = (
    "{ dmesg || journalctl -kb -o cat; } 2>/dev/null | grep -iE 'NVRM|nvidia|key is rejected|unsigned' | tail -60"
)
_BLOCKS = r"(?m)^\s*(blacklist\s+nvidia|alias\s+nvidia\s+off|install\s+nvidia\s+\S*/(false|true))\s*$"
_CONTAINER = ["/.dockerenv", "/run/.containerenv", "/.singularity.d", "/var/run/secrets/kubernetes.io", "/dev/dxg"]


def _text(found: dict[str, Any]) -> str:
    return base64.b64decode(found.get("content", "")).decode(errors="replace")


def build_error(logs: list[dict[str, Any]]) -> str:
    for log in sorted(logs, key=lambda log: -log["modified"]):
        for number, line in enumerate(_text(log).splitlines(), 1):
            if re.search(r"\berror:|not found$|No space left|Killed", line):
                return f"{log['path']}:{number}: {line.strip()[:200]}"
    return ""


def gather_evidence(agent: Agent, facts: Facts) -> Evidence:
    branch = facts.driver.version.split(".")[0] if facts.driver else "0"
    names = ("nvidia", f"nvidia_{branch}", "nvidia-current", "nvidia-current-open")
    kernels = (facts.kernel.running, facts.kernel.next)
    probes = {
        "pci": call("pci_devices", vendor="0x10de"),
        "container": call("find", patterns=_CONTAINER),
        "cuda": call("find", patterns=["/usr/local/cuda", "/usr/local/cuda/."]),
        "modprobe": call(
            "find", patterns=["/etc/modprobe.d/*.conf", "/lib/modprobe.d/*.conf"], content=1 << 18, follow=True
        ),
        "initramfs": call("describe", path=f"/boot/initrd.img-{facts.kernel.next}", follow=True),
        "builds": BUILD_LOGS,
        "smi": call("run", argv=["nvidia-smi"], timeout=30),
        "fabric": call("run", argv=["systemctl", "is-active", "nvidia-fabricmanager"], timeout=20),
    }
    probes |= {
        f"{kernel} {name}": call("run", argv=["modinfo", "-k", kernel, name]) for kernel in kernels for name in names
    }
    found = dict(zip(probes, agent.ask_all(list(probes.values())), strict=True))
    # nvidia-smi may try to load the module, and what the kernel says to that is the best evidence.
    found["log"] = agent.ask(call("run", argv=["sh", "-c", _KERNEL_LOG], timeout=20))

    def module(kernel: str) -> dict[str, str] | None:
        outputs = [each["stdout"] for name in names if not (each := found[f"{kernel} {name}"])["status"]]
        return dict(re.findall(r"(?m)^(\w+):\s+(.*)$", outputs[0])) if outputs else None

    bound = {d["address"]: d["driver"] for d in found["pci"] if d["class"].startswith(("0x0300", "0x0302"))}
    blacklists = []
    for rival in rival_drivers(bound)[:1]:
        blocks_it = rf"(?m)^\s*blacklist\s+{re.escape(rival).replace('_', '[_-]')}\b"
        blacklists = [each["changed"] for each in found["modprobe"] if re.search(blocks_it, _text(each))]
    built = found["initramfs"].get("changed")
    return Evidence(
        bound=bound,
        in_container=bool(found["container"]),
        module=module(kernels[0]),
        next_module=module(kernels[1]),
        blocked_in=next((each["path"] for each in found["modprobe"] if re.search(_BLOCKS, _text(each))), ""),
        cuda_link_dangles=len(found["cuda"]) == 1,
        rival_is_blacklisted=bool(blacklists),
        initramfs_is_stale=bool(built and blacklists and built < min(blacklists)),
        kernel_log=tuple(re.sub(r"^\[.*?\] *", "", line) for line in found["log"]["stdout"].splitlines()),
        build_error=build_error(found["builds"]),
        smi_status=found["smi"]["status"],
        smi_output=found["smi"]["stdout"] + found["smi"]["stderr"],
        fabric_manager_runs=found["fabric"]["status"] == 0,
    )
