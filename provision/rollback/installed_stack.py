"""A host's driver, default toolkit and cuDNN, in the form in which a record stores them."""

from provision.model.facts import Facts
from provision.stack.nvidia.cudnn import installed_cudnn

RecordedDriver = dict[str, str]  # its `version` and `modules`


def installed_driver(facts: Facts) -> RecordedDriver | None:
    if facts.driver is None:
        return None
    return {"version": facts.driver.version, "modules": facts.driver.modules}


def default_cuda(facts: Facts) -> str | None:
    """Return the version of the host's default toolkit."""
    return facts.toolkits[0].version if facts.toolkits else None


def default_cudnn(facts: Facts) -> str | None:
    """Return the version of the default toolkit's cuDNN."""
    cuda = default_cuda(facts)
    if not cuda:
        return None
    versions = list(installed_cudnn(facts, cuda).values())
    return versions[0] if versions else None
