"""Making an env on the host, and installing into one, as a `conda_env` task asks."""

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import read_env, with_conda_records
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.remote.env_places import set_aside
from provision.resources.conda.added_packages import carry_conda_packages
from provision.resources.conda.locked import require_as_locked
from provision.resources.conda.request import EnvRequest
from provision.resources.conda.run import Solver
from provision.resources.state import State
from provision.stack.frameworks.registry import framework_packages


class EnvBuilder:
    """The steps that a `conda_env` task is carried out in. Each takes the env's folder."""

    def __init__(self, request: EnvRequest, session: Session, state: State) -> None:
        self.request = request
        self.session = session
        self.state = state
        self.solver = Solver(
            conda=state.file(request.conda_program_read).path,
            channels=request.channels,
            settings=request.settings or {},
            constraints=request.constraints,
            cuda=request.cuda,
            accept_tos=request.accept_tos,
        )

    def create(self, prefix: str, is_rebuild: bool) -> None:
        """Make the env. For a rebuild, the old env is set aside first."""
        self.state.note_saved(self.session.call(remote.env_moves.begin_env, prefix=prefix, is_rebuild=is_rebuild))
        request = self.request
        try:
            if request.locked:
                lines = request.locked_install(self.session, None).lines
                self.solver.install_exactly(self.session, "create", prefix, lines)
                self.check_locked_create(prefix)
                self._solve_for_the_rest(prefix)
            else:
                self.solver.install(self.session, "create", prefix, request.specs, request.optional_specs(None))
        except Unreachable:
            raise
        except HostError:
            self.state.note_saved(self.session.call(remote.env_moves.abandon_env, prefix=prefix))
            raise

    def check_locked_create(self, prefix: str) -> None:
        """Check an env that was just made from the lock, and write what was really asked for into its history."""
        self._require_as_locked(prefix)
        specs = [f"python={self.request.python}", *self.request.declared]
        self.session.call(remote.envs.restate_history, prefix=prefix, specs=specs)

    def finish(self, prefix: str) -> None:
        """Mark a whole env as ours, and give it the conda packages and files that people had in the env before it."""
        self.session.call(remote.env_moves.mark_env, prefix=prefix)
        # The packages go before the files, which may include pins that only suited the old env.
        added = self.request.added_packages(self.session, set_aside(prefix))
        carry_conda_packages(self.session, self.solver, prefix, added)
        self.state.note_saved(self.session.call(remote.env_moves.carry_into_env, prefix=prefix))
        self.state.rebuilt_envs.add(self.request.prefix)

    def install(self, prefix: str) -> None:
        """Install what an existing env lacks: first the lock's packages, then the others."""
        env = read_env(self.session, prefix)
        if lines := self.request.locked_install(self.session, env).lines:
            self._install_exactly(prefix, lines)
            self._require_as_locked(prefix)
        self._solve_for_the_rest(prefix)

    def _require_as_locked(self, prefix: str) -> None:
        require_as_locked(self.session, prefix, self.request.lock_entries, is_whole=self.request.is_all_locked)

    def _install_exactly(self, prefix: str, lines: list[str]) -> None:
        self.solver.install_exactly(self.session, "install", prefix, lines)
        self.session.call(remote.envs.restate_history, prefix=prefix, specs=[])

    def _read_env(self, prefix: str) -> InstalledEnv:
        env = read_env(self.session, prefix)
        if self.request.names_a_channel:
            return with_conda_records(env, self.session.call(remote.env_needs.conda_needs, prefix=prefix))
        return env

    def _solve_for_the_rest(self, prefix: str) -> None:
        """Have conda's solver install the specs that the env does not meet yet."""
        request = self.request
        env = self._read_env(prefix)
        unmet = request.unmet_specs(env)
        optional = request.optional_specs(env)
        if not unmet and not optional:
            return

        # Naming a package that is there would let conda upgrade it. So of those, only Python, at the very version that
        # it has, and the packages with a pinned build are named.
        specs = []
        if request.has_wanted_python(env):
            specs.append(f"python={env.python}")
        specs += [spec for spec in request.packages if CondaSpec.parse(spec).build != "*"]
        specs += unmet
        self.solver.install(self.session, "install", prefix, list(dict.fromkeys(specs)), optional)
        if request.names_a_channel:
            self._reinstall_from_named_channels(prefix)

    def _reinstall_from_named_channels(self, prefix: str) -> None:
        """Replace each package that is from another channel than its spec names.

        conda's solver keeps such a package if the named channel has the same version and build.
        """
        env = self._read_env(prefix)
        lines = []
        for text in self.request.packages:
            spec = CondaSpec.parse(text)
            if spec.other_channel_in(env, framework_packages()):
                version, build = env.conda[spec.name]
                lines.append(self.solver.explicit_line(self.session, f"{spec.channel}::{spec.name}=={version}={build}"))
        if lines:
            self._install_exactly(prefix, lines)
