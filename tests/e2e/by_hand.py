"""Setting hosts up as people do, and asking doctor about them."""

from tests.e2e import readings

NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos"
DRIVER_ROLES = ["nouveau", "driver", "verify"]


def fetch(host, url, path):
    host.root(f"python3 -c \"import urllib.request as u; u.urlretrieve('{url}', '{path}')\"")


def repository_of(host):
    return f"{NVIDIA}/ubuntu{host.sandbox.hosts[host.name]['release'].replace('.', '')}/x86_64"


def add_keyring(host):
    fetch(host, f"{repository_of(host)}/cuda-keyring_1.1-1_all.deb", "/root/keyring.deb")
    host.root("dpkg -i /root/keyring.deb")


def apt_install(host, packages, headers=True):
    build = "linux-headers-$(uname -r) $(grep -o 'gcc-[0-9]*' /proc/version | head -1)" * headers
    host.root(f"apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install {build} {packages}")


def install_driver(host, packages, headers=True):
    apt_install(host, packages, headers)
    host.root("update-initramfs -u")
    host.sandbox.reboot(host.name)


def doctor(project, *arguments, host="box", expect=1):
    return project.run("doctor", "--json", *arguments, inventory=host, expect=expect).host()


def assert_broken(project, link, evidence, remedy, *arguments):
    found = doctor(project, *arguments)["broken"]
    assert found["name"] == link and evidence in found["evidence"] and remedy in found["remedy"], found


def notes(diagnosis):
    return " ".join(f"{link['evidence']} {link['remedy']}" for link in diagnosis["links"] if link["status"] == "note")


def driver_versions(host):
    packages = readings.packages(host)
    return {
        version
        for name, version in packages.items()
        if name.startswith(("libnvidia-", "nvidia-kernel", "nvidia-utils")) and "-egl-" not in name
    }


def set_up(project, **settings):
    project.inventory("box", **{"roles": DRIVER_ROLES, **settings})
    return project.apply("--yes")


def mend(project, **settings):
    """One apply verifies the host, doctor agrees, and a second has nothing to do."""
    result = set_up(project, **settings)
    assert result.passed("kernel result is right") and doctor(project, expect=0)["broken"] is None
    project.run("plan", "--exit-code")
    return result
