"""A machine that three people have made their own is captured, used further, wiped and rebuilt.

The tests run in order on one host.
"""

import re
import shlex
from types import SimpleNamespace

import pytest
import yaml

from tests.e2e import readings
from tests.e2e.by_hand import add_keyring, apt_install, fetch
from tests.e2e.conftest import Box
from tests.project import Project

MINICONDA = "https://repo.anaconda.com/miniconda/Miniconda3-py311_23.10.0-1-Linux-x86_64.sh"
ANNS_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKz0w3kqkZ0mJ8m0dS0cXo6b0m1Zx7o2l3t9m7cYQxAn ann@laptop"
TORCH = "torch==2.7.1 --index-url https://download.pytorch.org/whl/cu128 --extra-index-url https://pypi.org/simple"
CREATE = "/opt/miniconda3/bin/conda create -qy --override-channels -c conda-forge python=3.11 pip"

AS_ROOT = """set -e
groupadd -g 2000 vision
useradd -m -u 1500 -s /bin/bash -c 'Ann Lee' -G vision ann; echo ann:her-password | chpasswd
chmod 700 ~ann
useradd -m -u 1501 -s /bin/bash -G vision,video bob
bash /root/miniconda.sh -b -p /opt/miniconda3; rm /root/miniconda.sh
echo 'blacklist nouveau' > /etc/modprobe.d/no-nouveau.conf
echo 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' > /etc/modprobe.d/profiling.conf
update-initramfs -u
mkdir /data; echo '/media/disk /data none bind 0 0' >> /etc/fstab; echo images > /media/disk/dataset
echo '@reboot root nvidia-smi -pl 300' > /etc/cron.d/power-limit
printf '[Service]\\nExecStart=/usr/local/bin/backup\\n' > /etc/systemd/system/backup.service
echo 'rsync -a /home /data' > /usr/local/bin/backup
echo 'vm.swappiness=1' >> /etc/sysctl.conf
mkdir /scratch; truncate -s 3G /scratch/checkpoint; chown -R bob /scratch"""
AS_ANN = f"""set -e
mkdir -m 700 .ssh; echo '{ANNS_KEY}' > .ssh/authorized_keys
cat >> .bashrc <<'END'
export HF_HOME=/data/huggingface
export NCCL_P2P_DISABLE=1  # two 4090s
export WANDB_API_KEY=0123456789abcdef0123
export PATH="$HOME/bin:/opt/miniconda3/bin:$PATH"
END
git init -q paper; cd paper; echo .venv > .gitignore; git add .; git -c user.name=Ann -c user.email=a@b commit -qm Start
python3 -m venv .venv; .venv/bin/pip -q install {TORCH}; .venv/bin/pip -q install tomli==2.0.1"""
AS_BOB = f"""set -e
{CREATE} six=1.16 -n tools
/opt/miniconda3/bin/conda env config vars set -n tools OMP_NUM_THREADS=4
echo notes > .conda/envs/tools/notes.txt
echo '0 3 * * * ./train.sh' | crontab -"""

# What the system keeps for itself. Everything else that a wipe takes must come back, or have been named.
THE_SYSTEMS_OWN = re.compile(
    r"/(tmp|var/(tmp|log|cache|backups)|var/lib/(apt|dpkg|dkms|systemd|sudo|provision)|boot|usr/lib/modules)/"
    r"|/etc/(passwd|group|shadow|gshadow|subuid|subgid)-?$|/etc/(fstab|machine-id|ld.so.cache|ssh/.*\.pub)$"
    r"|.*\.pyc$|.*/(pkgs|conda-meta)/|.*-info/|.*/(\.conda/environments.txt|\.conda_envs_dir_test|CACHEDIR.TAG)"
)


def as_account(host, name, script):
    return host.root(f"su - {name} -c {shlex.quote(script)}")


def in_login_shell(host, name, command):
    return host.root(f"su - {name} -c 'bash -ic \"{command}\"' 2>/dev/null")


def digests(host):
    listing = host.root("find / -xdev \\( -type f -size -50M -exec md5sum {} + -o ! -type d -printf '%y%s  %p\\n' \\)")
    return {path: digest for digest, _, path in (line.partition("  ") for line in listing.splitlines())}


def what_people_use(host):
    return {
        "accounts": host.root("getent passwd ann bob lab; id ann; id bob; stat -c %a ~ann ~bob ~lab"),
        "key": host.root("cat ~ann/.ssh/authorized_keys"),
        "exports": in_login_shell(host, "ann", "printenv HF_HOME NCCL_P2P_DISABLE"),
        "venv": host.root("~ann/paper/.venv/bin/pip freeze"),
        "tools": host.root("~bob/.conda/envs/tools/bin/pip freeze; ls ~bob/.conda/envs/tools/conda-meta/*.json"),
        "variable": in_login_shell(
            host, "bob", ". /opt/miniconda3/etc/profile.d/conda.sh; conda activate tools; printenv OMP_NUM_THREADS"
        ),
        "shared env": host.root("ls /opt/miniconda3/envs/course/conda-meta/*.json; stat -c %U /opt/miniconda3/bin"),
        "power": host.sh("nvidia-smi --query-gpu=power.limit --format=csv,noheader"),
        "options": host.root("cat /etc/modprobe.d/*.conf | grep -c NVreg_RestrictProfilingToAdminUsers=0"),
        "data": host.sh("cat /data/dataset"),
        "packages": [host.version_of(name) for name in ("tree", "hello", "cron", "git", "nvidia-driver-570-open")],
    }


@pytest.fixture(scope="module")
def ws(sandbox, tmp_path_factory):
    sandbox.add("whole", data_disk=True)
    host = Box(sandbox, "whole")
    add_keyring(host)
    apt_install(host, "nvidia-driver-570-open make git cron tree")
    fetch(host, MINICONDA, "/root/miniconda.sh")
    host.root(AS_ROOT)
    as_account(host, "ann", AS_ANN)
    as_account(host, "bob", AS_BOB)
    host.reboot()
    host.sh("sudo nvidia-smi -pm 1; sudo nvidia-smi -pl 300")
    yield SimpleNamespace(host=host, project=Project(tmp_path_factory.mktemp("whole"), sandbox.ssh_config))
    sandbox.remove("whole")


def variables_of(project):
    return yaml.safe_load((project.folder / "inventory.yaml").read_text())["captured"]["vars"]


def test_capture_describes_it_all_and_names_the_rest(ws):
    disk = readings.whole_disk(ws.host)
    result = ws.project.run("capture", "-o", "inventory.yaml", "--json", inventory="lab@whole")
    assert readings.whole_disk(ws.host) ^ disk == set()

    variables = variables_of(ws.project)
    assert variables["conda"] == {"distribution": "miniconda", "version": "py311_23.10.0-1", "shared": True}
    assert variables["envs"]["paper"] == {
        "venv": "~/paper/.venv",
        "python": 3.11,
        "torch": "2.7.1+cu128",
        "pip": ["tomli"],
        "adopt": True,
        "users": ["ann"],
    }
    assert variables["envs"]["tools"]["variables"] == {"OMP_NUM_THREADS": 4}
    assert variables["shell_exports"] == {
        "HF_HOME": {"ann": "/data/huggingface"},
        "NCCL_P2P_DISABLE": {"ann": 1},
        "PATH": {"ann": "$HOME/bin:$PATH"},
    }
    ann = {"uid": 1500, "gid": 1500, "groups": ["vision"], "comment": "Ann Lee", "keys": [ANNS_KEY]}
    assert variables["accounts_users"]["ann"] == ann | {"home_mode": "0700"}
    assert variables["mounts_list"] == [{"path": "/data", "src": "/media/disk", "opts": "bind"}]
    assert {"cron", "git", "tree"} <= set(variables["packages_apt"])
    assert variables["gpu_settings_power_limit"] == 300

    lost = {loss["path"]: loss for loss in result.host()["will_not_come_back"]}
    kinds = {path: (loss["kind"], loss["owner"]) for path, loss in lost.items()}
    assert kinds.items() >= {
        ("/etc/cron.d/power-limit", ("cron", "root")),
        ("/var/spool/cron/crontabs/bob", ("cron", "bob")),
        ("/etc/systemd/system/backup.service", ("unit", "root")),
        ("/etc/sysctl.conf", ("edited", "root")),
        ("/home/ann/paper", ("checkout", "ann")),
        ("/scratch", ("folder", "bob")),
        ("ann's password", ("password", "ann")),
    }
    assert lost["/scratch"]["bytes"] == 3 << 30
    assert lost["/home/bob/.conda/envs/tools"]["names"] == ["notes.txt"]
    assert not any(path.startswith(("/usr/bin", "/usr/share/doc", "/opt/miniconda3/lib")) for path in lost)
    assert any("/data" in place for place in result.host()["not_searched"])

    written = "".join(path.read_text() for path in ws.project.folder.glob("inventory.*"))
    assert re.search(r"(?m)^# +3.2 GB  bob +/scratch$", written)
    password_hash = ws.host.root("getent shadow ann").split(":")[1]
    for secret in (password_hash, "0123456789abcdef0123"):
        assert secret not in written + result.out + ws.project.logs()
    assert "WANDB_API_KEY" in written


def test_doctor_examines_the_virtualenv(ws):
    links = ws.project.run("doctor", "--json", "-e", "gpu_users=[ann]", inventory="whole", expect=None).host()["links"]
    assert [link["status"] for link in links if "~/paper/.venv" in link["name"]] == ["ok"]


def test_an_upgrade_lists_the_virtualenv_though_no_inventory_has_it(ws):
    settings = {"driver": 580, "gpu_users": ["ann"], "roles": ["nouveau", "driver"]}
    ws.project.write("upgrade.yaml", {"all": {"hosts": {"whole": settings}}})
    impact = ws.project.run("plan", "--json", inventory="upgrade.yaml").host()["impact"]
    assert [(env["account"], env["env"], env["verdict"]) for env in impact] == [("ann", "~/paper/.venv", "unaffected")]


def test_status_shows_later_work_and_update_records_it(ws):
    assert ws.project.run("status", "--json").host()["unrecorded"] == []
    ws.host.root(f"{CREATE} -n course; apt-get -qq install hello")
    as_account(ws.host, "ann", "paper/.venv/bin/pip -q install docopt==0.6.2")
    as_account(ws.host, "bob", "echo 'export TOKENIZERS_PARALLELISM=false' >> .bashrc; echo draft > thesis.tex")

    said = ws.project.run("status").out
    assert "root's env course; docopt in ann's env paper; hello from apt" in said
    assert "provision capture --update inventory.yaml" in said

    inventory = ws.project.folder / "inventory.yaml"
    inventory.write_text("# Ask Ann before changing this.\n" + inventory.read_text())
    before = inventory.read_text()
    assert "+ " in ws.project.run("capture", inventory="--update=inventory.yaml", expect=3).out
    assert inventory.read_text() == before

    as_account(ws.host, "ann", f"{CREATE} -n tools")  # bob has one of this name
    ws.update = ws.project.run("capture", "--yes", "--json", inventory="--update=inventory.yaml").host()
    variables = variables_of(ws.project)
    assert variables["envs"]["paper"]["pip"] == ["tomli", "docopt"] and variables["envs"]["course"]["shared"]
    assert "hello" in variables["packages_apt"]
    assert inventory.read_text().startswith("# Ask Ann") and "thesis.tex" in inventory.read_text()
    [unrecorded] = ws.project.run("status", "--json").host()["unrecorded"]
    assert (unrecorded["account"], unrecorded["name"]) == ("ann", "tools")
    assert any("ann's env tools is left out" in warning for warning in ws.update["warnings"])
    said = ws.project.run("capture", inventory="--update=inventory.yaml").out
    assert "There is nothing new that an inventory can record." in said


def named_paths(losses):
    """Return the narrowest paths that the list gives."""
    paths = []
    for loss in losses:
        if loss["names"]:
            paths += [f"{loss['path']}/{name}".rstrip("/") for name in loss["names"]]
        else:
            paths.append(loss["path"])
    return paths


def test_one_apply_after_a_wipe_loses_nothing_that_was_not_named(ws, sandbox):
    in_use = what_people_use(ws.host)
    before = digests(ws.host)
    sandbox.wipe("whole")
    assert not ws.host.has("/home/ann") and ws.host.driver is None

    result = ws.project.apply("--locked")
    assert result.passed("torch 2.7.1+cu128 on cuda:1") and result.checks("failed") == []
    assert what_people_use(ws.host) == in_use
    ws.project.assert_converged("--locked")
    assert ws.project.run("status", "--verify", "--json").host()["unrecorded"] == []

    ws.host.root("sed -i '/^# BEGIN provision/,/^# END provision/d' /home/*/.bashrc")
    after = digests(ws.host)
    named = named_paths(ws.update["will_not_come_back"])
    unnamed = []
    for path, digest in before.items():
        is_named = any(f"{path}/".startswith(f"{other}/") for other in named)
        if after.get(path) != digest and not is_named and not THE_SYSTEMS_OWN.match(path):
            unnamed.append(path)
    assert not unnamed, "\n".join(unnamed)
