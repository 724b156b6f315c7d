"""Single .deb files."""

from dataclasses import dataclass, replace

from provision.artifacts.staging import fetch_into, file_name, scratch_folder, staged
from provision.artifacts.trust import trusted_source
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.apt_repair import awaits_its_file
from provision.resources.apt_run import ONLY_WHAT_IS_NAMED, apt_get
from provision.resources.apt_transaction import parse_simulation
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, NotYet, State
from provision.transport.agent import Call
from provision.transport.session import Session


def identify_deb(session: Session, path: str) -> tuple[str, str]:
    result = session.look(["dpkg-deb", "--show", "--showformat=${Package} ${Version}", path])
    if result["status"] or len(result["stdout"].split()) != 2:
        hint = "the download may be an error page or a login page"
        raise HostError(f"{path.rpartition('/')[2]} is not a Debian package", hint=hint)
    name, version = result["stdout"].split()
    return name, version


@dataclass(frozen=True, kw_only=True)
class AptDeb(Resource):
    """`apt` with `deb`. Only the file itself can say which package it is."""

    source: str
    options: tuple[str, ...] = ()  # for apt-get

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        return Change("+", file_name(self.source), fetch=(self.source,) * ("://" in self.source))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not change.fetch and session.do("describe", path=self.source, follow=True)["kind"] != "file":
            raise NotYet(f"{self.source} does not exist on the host")
        change = replace(change, fetch=tuple(trusted_source(session, url) for url in change.fetch))
        with scratch_folder(session) as folder:
            name, version = identify_deb(
                session, fetch_into(session, folder, change.fetch) if change.fetch else self.source
            )
        found = state.packages.get(name)
        return (
            None
            if found and found.installed and found.version == version
            else replace(change, summary=f"{name} {version}")
        )

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return "/usr", 2

    def _install(self, session: Session, state: State, path: str) -> None:
        with scratch_folder(session) as folder:  # apt knows a file from a package name by its ending
            session.do("link", path=f"{folder}/package.deb", target=path)
            arguments = [*self.options, "--no-remove", "install", f"{folder}/package.deb"]
            # If this fails, so does the real command, whose error is the one to show.
            simulation = session.look(["apt-get", "--simulate", *ONLY_WHAT_IS_NAMED, *arguments])
            state.announce_packages(parse_simulation(simulation["stdout"]).moves())
            apt_get(session, arguments)
        # If an earlier repair warned that this package needs its file, that warning no longer holds.
        name, _ = identify_deb(session, path)
        state.left_undone[:] = [reason for reason in state.left_undone if reason != awaits_its_file(name)]

    def apply(self, session: Session, state: State, change: Change) -> None:
        state.apt.refresh(session, state.files)
        if change.fetch:
            with staged(session, change.fetch) as path:
                self._install(session, state, path)
        else:
            self._install(session, state, self.source)

    def remaining(self, session: Session, state: State) -> Change | None:
        change = self.change(state)
        return None if change is None or change.fetch else self.preview(session, state, change)
