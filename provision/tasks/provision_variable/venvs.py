"""What a virtualenv needs before pip can work in it, as roles see it."""

from dataclasses import dataclass, field

from provision.model.errors import InputError
from provision.model.facts import Facts
from provision.model.paths import is_within
from provision.model.settings import EnvSpec, Settings
from provision.model.versions import Version
from provision.stack.context import problem
from provision.stack.envs.conda_homes import Copy, copies_of
from provision.stack.envs.venvs import hosts_python
from provision.tasks.provision_variable.keys import BasePython, EnvVariables


def check_venvs_have_own_folders(settings: Settings, facts: Facts) -> None:
    """Raise an error if two spellings, such as ~/v and /home/ann/v, turn out to be one folder on this host."""
    holders: dict[str, EnvSpec] = {}
    for spec in settings.envs:
        if not spec.venv:
            continue
        for copy in copies_of(settings, facts, spec):
            holder = holders.setdefault(copy.prefix, spec)
            if holder is not spec:
                message = f"`{holder.name}` and `{spec.name}` are both in {copy.prefix}"
                raise InputError(problem(message, [holder.cite, spec.cite], hint="give each a folder of its own"))


def _is_to_be_made(variables: EnvVariables, copy: Copy) -> bool:
    installed = copy.installed
    if installed is None or variables["rebuild"]:
        return True
    return Version(installed.python or "").series(2) != Version(variables["python"]).series(2)


@dataclass
class VenvNeeds:
    """Collects the Pythons that a host's virtualenvs are made from."""

    facts: Facts
    may_use_conda: bool
    from_conda: list[BasePython] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # those of apt's that the host lacks

    def _from_host(self, name: str, is_to_be_made: bool) -> str:
        # Ubuntu keeps pip for virtualenvs apart, and the headers too, which builds and torch.compile need.
        for package in (f"{name}-venv", f"{name}-dev"):
            if is_to_be_made and not self.facts.version_of(package) and package not in self.packages:
                self.packages.append(package)
        return f"/usr/bin/{name}"

    def _from_conda(self, python: str, copy: Copy, is_to_be_made: bool) -> str:
        prefix = self.facts.accounts[copy.owner].expanded(f"{copy.spec.pythons_folder}/{python}")
        if not is_to_be_made:
            return f"{prefix}/bin/python"
        if copy.conda is None or not self.may_use_conda:
            message = f"the virtualenv `{copy.spec.name}` needs Python {python}, which the host does not have"
            hint = "set another `python` in the env, install that one, or let provision install conda, which has it"
            raise InputError(problem(message, [copy.spec.python_cite or copy.spec.cite], hint=hint))
        base = BasePython(user=copy.owner, python=python, prefix=prefix, conda=f"{copy.conda.prefix}/bin/conda")
        if base not in self.from_conda:
            self.from_conda.append(base)
        return f"{prefix}/bin/python"

    def with_base_python(self, variables: EnvVariables, copy: Copy) -> EnvVariables:
        """Return a virtualenv's variables with the Python that it is made from, and note what that takes."""
        is_to_be_made = _is_to_be_made(variables, copy)
        variables = variables.copy()
        if name := hosts_python(variables["python"], self.facts):
            variables["base_python"] = self._from_host(name, is_to_be_made)
        else:
            variables["base_python"] = self._from_conda(variables["python"], copy, is_to_be_made)
        is_in_home = is_within(copy.prefix, self.facts.accounts[copy.owner].home)
        variables["needs_folder"] = copy.installed is None and not is_in_home
        return variables
