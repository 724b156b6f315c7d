"""Moves Ubuntu's archive and NVIDIA's repository on, for one sandbox.

The new packages and indexes go into a site of the sandbox's own, which hides the same paths in the built sites.
Each publication is kept as a step, and the archive's state is found by going through the steps again.
"""

import base64
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import SandboxError
from ..sources import data, numbers, write
from . import fabric_manager, nvidia_drivers, nvidia_site, signing, ubuntu_site
from .archive_state import ArchiveState, next_release
from .debs import Package, add_deb, add_packages, field_of
from .driver_files import branch_of

Step = dict[str, Any]


@dataclass
class Publication:
    """What one step brought."""

    kernel: str | None = None
    drivers: dict[str, str] = field(default_factory=dict)
    nvidia_drivers: dict[str, str] = field(default_factory=dict)


class Updates:
    def __init__(self, site: Path, built_sites: list[Path]) -> None:
        self.site = site
        self.built_sites = built_sites

    def publish(self, release: str, step: Step) -> Publication:
        """Carry out one call of Sandbox.publish_update."""
        steps = [*self._steps(release), step]
        state = ArchiveState.today(release)
        publication = Publication()
        for each in steps:
            publication = _apply(state, each)

        self._write_ubuntu(state, steps)
        if step["drivers"]:
            count = len([each for each in steps if each["drivers"]])
            publication.nvidia_drivers = self._add_to_nvidia(release, count)
        write(self._steps_file(release), json.dumps(steps))
        return publication

    def clear(self) -> None:
        """Offer the original packages again. The indexes get a new date, since apt ignores older ones."""
        releases = [path.stem for path in self.site.glob("steps/*.json")]
        for path in self.site.iterdir():
            shutil.rmtree(path)
        for release in releases:
            self._write_ubuntu(ArchiveState.today(release), [])
            self._write_nvidia(release, self._paragraphs(f"{nvidia_site.repository_path(release)}/Packages"))
            write(self._steps_file(release), "[]")

    def _steps_file(self, release: str) -> Path:
        return self.site / "steps" / f"{release}.json"

    def _steps(self, release: str) -> list[Step]:
        if not self._steps_file(release).exists():
            return []
        return json.loads(self._steps_file(release).read_text())

    def _paragraphs(self, pattern: str) -> list[str]:
        """Return the paragraphs of the indexes that are being served at this pattern."""
        for site in (self.site, *self.built_sites):
            paragraphs = []
            for index in sorted(site.glob(pattern)):
                for paragraph in index.read_text().split("\n\n"):
                    if paragraph.strip():
                        paragraphs.append(paragraph.rstrip("\n") + "\n")
            if paragraphs:
                return paragraphs
        return []

    def _pocket(self, release: str, pocket: str) -> dict[str, str]:
        """Return a pocket's paragraphs by file name."""
        pattern = f"{ubuntu_site.ARCHIVE}/dists/{ubuntu_site.suite(release)}{pocket}/*/*/Packages"
        return {field_of(paragraph, "Filename"): paragraph for paragraph in self._paragraphs(pattern)}

    def _write_ubuntu(self, state: ArchiveState, steps: list[Step]) -> None:
        archive, release = self.site / ubuntu_site.ARCHIVE, state.release
        pool = f"pool/{ubuntu_site.suite(release)}"
        if not self._pocket(release, "-updates"):
            raise SandboxError(f"no host of Ubuntu {release} has been started, so it has no archive yet")

        # -security never holds a phased update, so whatever it lacks is new or is still being phased in.
        rolled_out = self._pocket(release, "-security")
        paragraphs = {}
        for package in ubuntu_site.moving_packages(state):
            filename = f"{pool}/{package.filename}"
            paragraphs[filename] = rolled_out.get(filename) or _add(archive, pool, package)
        for extra in _newest_extras(steps):
            filename = f"{pool}/{extra['filename']}"
            paragraphs[filename] = add_deb(archive, filename, extra["control"], base64.b64decode(extra["deb"]))

        pockets = ["-updates", "-security"]
        if steps and steps[-1]["phased"] is not None:
            pockets = ["-updates"]
            for filename in paragraphs.keys() - rolled_out.keys():
                paragraphs[filename] += f"Phased-Update-Percentage: {steps[-1]['phased']}\n"
        listed = list(paragraphs.values())
        signing.sign([ubuntu_site.write_pocket(archive, release, pocket, listed) for pocket in pockets], "ubuntu")

    def _add_to_nvidia(self, release: str, count: int) -> dict[str, str]:
        """Add the release that is `count` after the newest built one to each of NVIDIA's live branches."""
        new_releases = {}
        packages = []
        for branch, driver_release in _live_nvidia_branches(release).items():
            for _ in range(count):
                driver_release = next_release(driver_release)
            new_releases[str(branch)] = driver_release
            packages += nvidia_drivers.packages(release, driver_release)
            packages += fabric_manager.nvidia_packages(driver_release)

        path = nvidia_site.repository_path(release)
        paragraphs = self._paragraphs(f"{path}/Packages")
        present = {field_of(paragraph, "Filename") for paragraph in paragraphs}
        new = [package for package in packages if f"./{package.filename}" not in present]
        self._write_nvidia(release, paragraphs + add_packages(self.site / path, ".", new))
        return new_releases

    def _write_nvidia(self, release: str, paragraphs: list[str]) -> None:
        key = data("nvidia")["repositories"][release]["key"]
        nvidia_site.write_flat_index(self.site / nvidia_site.repository_path(release), paragraphs, key)


def _apply(state: ArchiveState, step: Step) -> Publication:
    publication = Publication()
    for branch, successor in step["ended"].items():
        state.end_branch(branch, successor)
    if step["drivers"]:
        state.advance_drivers()
        publication.drivers = dict(state.drivers)
    if step["kernel"] or step["series"]:
        publication.kernel = state.add_kernel(step["series"]).kernel
    state.rebuild_signed_modules()
    return publication


def _add(archive: Path, pool: str, package: Package) -> str:
    (paragraph,) = add_packages(archive, pool, [package])
    return paragraph


def _newest_extras(steps: list[Step]) -> list[dict[str, str]]:
    """Return the extra packages of all steps. A later one replaces an earlier one of the same name."""
    extras = {}
    for step in steps:
        for extra in step["packages"]:
            extras[field_of(extra["control"], "Package"), field_of(extra["control"], "Architecture")] = extra
    return list(extras.values())


def _live_nvidia_branches(release: str) -> dict[int, str]:
    """Return the newest built release of each branch that NVIDIA still updates for this Ubuntu."""
    repository = data("nvidia")["repositories"][release]
    newest = {}
    for driver_release in sorted(repository["drivers"], key=numbers):
        if branch_of(driver_release) in repository["live"]:
            newest[branch_of(driver_release)] = driver_release
    return newest
