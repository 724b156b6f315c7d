#!/bin/sh
# Turns the Debian base into a bare Ubuntu @RELEASE@. Runs once, in a chroot.
set -eu
cd /setup
before() { dpkg --compare-versions @RELEASE@ lt "$1"; }
divert() { dpkg-divert --quiet --local --rename --add "$1"; }

# Identity.
cp os-release /usr/lib/os-release
cp lsb-release /etc/lsb-release
sed -i 's/(Debian GLIBC [^)]*) [0-9.]*/(Ubuntu GLIBC @GLIBC@-0ubuntu3) @GLIBC@/' /usr/bin/ldd
cp -r lib /usr/lib/sandbox
echo /usr/lib/sandbox/libidentity.so >/etc/ld.so.preload
mkdir -p /var/lib/sandbox/faults /etc/modprobe.d /usr/lib/modprobe.d /etc/modules-load.d

# The kernel's tools.
divert /usr/bin/dmesg
install bin/dmesg.py /usr/bin/dmesg
for tool in modinfo modprobe lsmod; do install "bin/$tool.py" "/usr/sbin/$tool"; done

if ! before 26.04; then
    echo 'APT::Solver "3.0";' >/etc/apt/apt.conf.d/00solver
    # This release keeps no utmp, and its `who` knows no other source.
    divert /usr/bin/who
    printf '#!/bin/sh\n' >/usr/bin/who
    chmod 755 /usr/bin/who
fi
cp 50unattended-upgrades /etc/apt/apt.conf.d/

# Package sources.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/trusted.gpg.d/*
cp ubuntu-archive-keyring.gpg /usr/share/keyrings/
if before 24.04; then
    cp sources.list /etc/apt/
    cp ubuntu-archive-keyring.gpg /etc/apt/trusted.gpg.d/
else
    cp ubuntu.sources /etc/apt/sources.list.d/
fi

sh plain.sh
before 22.04 || chmod 750 /home/lab /home/guest
cp units/* /usr/lib/systemd/system/
systemctl --quiet enable sandbox-hardware.service sandbox-busy.service sandbox-desktop.target

if before 20.04; then
    dpkg --install debs/*.deb
fi
if before 18.04; then
    # python3-apt works only with Debian's own Python.
    sed -i "1s|.*|#!$(readlink -f /usr/bin/python3)|" /usr/bin/unattended-upgrade
    ln -s /usr/lib/python3.5-runtime/bin/python3.5 /usr/bin/python3.5
    ln -sf python3.5 /usr/bin/python3
fi
rm -r /setup
