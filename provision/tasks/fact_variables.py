"""The facts that roles see, under Ansible's names."""

from typing import Any

from provision.model.facts import Facts


def _ansible_facts(facts: Facts) -> dict[str, Any]:
    return {
        "architecture": facts.arch,
        "distribution": facts.distribution.title(),
        "distribution_major_version": str(facts.release).split(".")[0],
        "distribution_release": facts.codename,
        "distribution_version": facts.release,
        "hostname": facts.hostname.split(".")[0],
        "kernel": facts.kernel.running,
        "os_family": "Debian" if facts.packages else facts.distribution.title(),
        "processor_vcpus": facts.cpus,
        "user_dir": facts.accounts[facts.login].home,
        "user_id": facts.login,
    }


def fact_variables(facts: Facts) -> dict[str, Any]:
    """Return each fact both as `ansible_facts.NAME` and as `ansible_NAME`."""
    named = _ansible_facts(facts)
    variables = {f"ansible_{name}": value for name, value in named.items()}
    variables["ansible_facts"] = named
    return variables
