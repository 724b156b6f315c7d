"""A host as plain commands read it, to hold plans and rollbacks against."""

MANAGED = "/etc/provision /etc/apt/preferences.d /etc/apt/sources.list.d /etc/modprobe.d /etc/ld.so.conf.d"
MANAGED += " /usr/local/sbin /etc/default/grub.d /etc/apt/apt.conf.d"
PERSONAL = "/home/lab/.bashrc /home/lab/.condarc"
EVERYTHING = "/etc /var/lib/apt /var/lib/dpkg /var/cache /var/log/apt /var/lib/provision /usr /opt /home /boot /tmp"


def packages(host):
    """Those of another architecture are named with it, as apt names them."""
    listing = host.sh("dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package} ${Version}\\n'")
    rows = [row.split() for row in listing.splitlines()]
    return {name.removesuffix(":amd64"): version for status, name, version in rows if status[1] not in "nc"}


def marks(host):
    return host.sh("apt-mark showhold; echo; apt-mark showauto")


def files(host, folders=f"{MANAGED} {PERSONAL}"):
    listing = host.root(f"find {folders} -type f -exec sha256sum {{}} + 2>/dev/null; true")
    return {path: digest for digest, path in map(str.split, listing.splitlines())}


def env_packages(host):
    listing = host.sh("cd miniforge3/envs && ls -d */conda-meta/*.json */lib/python*/site-packages/*-info; true")
    return set(listing.splitlines())


def whole_disk(host):
    return set(host.root(f"find {EVERYTHING} -xdev ! -type d -printf '%p %s %T@\\n' 2>/dev/null; true").splitlines())


def changed(before, after):
    return {
        key: (before.get(key), after.get(key))
        for key in before.keys() | after.keys()
        if before.get(key) != after.get(key)
    }


def planned_moves(changes):
    """What a plan says of each package, in the shape that `changed` gives."""
    moves = {}
    for change in changes:
        for move in change["packages"]:
            before = moves[move["name"]][0] if move["name"] in moves else move["before"]
            moves[move["name"]] = (before, move["after"])
    return {name: (before, after) for name, (before, after) in moves.items() if before != after}
