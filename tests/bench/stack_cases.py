"""The full GPU stack, and what needs no host."""

from functools import partial

from tests.bench.timing import at_most, median, medians, row, timed
from tests.e2e import ballast
from tests.e2e.conftest import Box
from tests.e2e.test_real_driver import with_a_card
from tests.project import Project

WHEEL = f"{ballast.FILES}/ballast-1.0-py3-none-any.whl"
MEGABYTES, DOWNLOAD_SECONDS = 100, 180
BY_HAND = f"""set -e; export DEBIAN_FRONTEND=noninteractive
printf 'blacklist nouveau\\noptions nouveau modeset=0\\n' | sudo tee /etc/modprobe.d/no-nouveau.conf
sudo update-initramfs -u -k all
sudo sed -i '/^deb /s/$/ contrib non-free non-free-firmware/' /etc/apt/sources.list
sudo apt-get update
sudo -E apt-get -y install @PACKAGES@
python3 -c "import urllib.request as u; u.urlretrieve('@INSTALLER@', 'miniforge.sh')"
bash miniforge.sh -b
miniforge3/bin/conda create -y -n work python=3.11 pip
miniforge3/envs/work/bin/pip install {WHEEL}"""
MINIFORGE = "https://github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-x86_64.sh"


def stack(sandbox, folder, _):
    sandbox.add("box")
    project = Project(folder, sandbox.ssh_config)
    project.inventory("box", cuda=12.8, envs={"research": {"python": 3.11, "torch": 2.7, "pip": ["numpy"]}})
    project.apply()
    commands = {
        "floor": ["ssh", "-F", sandbox.ssh_config, "box", "true"],
        "provision": project.argv("plan", ["--exit-code"]),
    }
    runs = medians({name: partial(timed, project, command) for name, command in commands.items()})
    row("plan of the full stack", runs)
    at_most("the full stack, times the floor", runs["provision"].seconds / runs["floor"].seconds, 3)


def overlap(sandbox, folder, _):
    """Debian's real driver, and a wheel that takes about as long to fetch as the module does to build."""
    ballast.publish(sandbox, {"1.0": MEGABYTES})
    sandbox.shape(WHEEL.removeprefix("https://"), rate=MEGABYTES * 10**6 // DOWNLOAD_SECONDS)
    project, host = Project(folder, sandbox.ssh_config), Box(sandbox, "box")
    project.write("requirements.txt", WHEEL)
    settings = {"driver": {"source": "distro"}, "envs": {"work": {"python": 3.11, "file": "requirements.txt"}}}
    project.inventory("box", roles=["nouveau", "driver", "conda", "frameworks"], reboot="never", **settings)
    state = "dpkg-query -W; ls /lib/modules/*/updates/dkms; miniforge3/envs/work/bin/pip list --format=freeze"

    def bare():
        sandbox.add("box", release="debian-12", gpus=[])
        with_a_card(host)
        return set(host.sh("apt-mark showmanual").split())

    before = bare()
    runs = {"provision": timed(project, project.argv("apply"), expect=3)}
    ours, packages = host.sh(state), set(host.sh("apt-mark showmanual").split()) - before
    bare()
    script = BY_HAND.replace("@PACKAGES@", " ".join(sorted(packages))).replace("@INSTALLER@", MINIFORGE)
    runs["script"] = timed(project, ["ssh", "-F", sandbox.ssh_config, "box", script])
    row("full first apply", runs)
    assert not (differing := set(ours.splitlines()) ^ set(host.sh(state).splitlines())), differing


def offline(_, folder, __):
    project = Project(folder)
    hosts = {f"n{number}": {"ansible_host": f"10.0.{number >> 8}.{number & 255}"} for number in range(10_000)}
    racks = {f"rack{n}": {"hosts": dict(list(hosts.items())[n::100]), "vars": {"cuda": 12.8}} for n in range(100)}
    project.write("inventory.yaml", racks)
    for label, command in {
        "--help": [project.program, "--help"],
        "10,000 hosts, inventory --json": project.argv("inventory", ["--json"]),
        "10,000 hosts, validate --limit one": project.argv("validate", ["-l", "n7"]),
    }.items():
        print(f"{label}: {median(partial(timed, project, command)):.2f} s", flush=True)
