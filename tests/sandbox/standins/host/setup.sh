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
mkdir -p /var/lib/sandbox/faults /etc/modprobe.d /usr/lib/modprobe.d
: >/etc/motd

# The kernel's tools.
divert /usr/bin/dmesg
install bin/dmesg.py /usr/bin/dmesg
for tool in modinfo modprobe lsmod; do install "bin/$tool.py" "/usr/sbin/$tool"; done
if before 26.04; then
    install bin/update-initramfs.py /usr/sbin/update-initramfs
else
    install bin/dracut.py /usr/bin/dracut
    # Off the PATH but not gone: this apt still verifies signatures through it.
    mv /usr/bin/apt-key /usr/lib/apt/apt-key
    echo 'Dir::Bin::apt-key "/usr/lib/apt/apt-key";' >/etc/apt/apt.conf.d/00verifier
fi

# Package sources.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/trusted.gpg.d/*
cp ubuntu-archive-keyring.gpg /usr/share/keyrings/
if before 24.04; then
    cp sources.list /etc/apt/
    cp ubuntu-archive-keyring.gpg /etc/apt/trusted.gpg.d/
else
    cp ubuntu.sources /etc/apt/sources.list.d/
fi

# Certificates. The first copy survives update-ca-certificates.
bundle=/etc/ssl/certs/ca-certificates.crt
cp ca-certificates.crt /usr/local/share/ca-certificates/sandbox.crt
cp ca-certificates.crt $bundle
mkdir -p /etc/conda
printf '[global]\ncert = %s\n' $bundle >/etc/pip.conf
printf 'ssl_verify: %s\n' $bundle >/etc/conda/.condarc

# Accounts. The keys come with each host.
useradd --create-home --shell /bin/bash --groups sudo lab
useradd --create-home --shell /bin/bash guest
for account in lab guest; do
    before 22.04 || chmod 750 /home/$account
    install -d -m 700 -o $account -g $account /home/$account/.ssh
    install -m 600 -o $account -g $account /dev/null /home/$account/.ssh/authorized_keys
done
rm -f /etc/ssh/ssh_host_*

# Services. Masked: what would touch the shared kernel, or take apt's locks at a random time.
cp units/* /usr/lib/systemd/system/
systemctl --quiet enable sandbox-hardware.service sandbox-busy.service
systemctl --quiet mask systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service \
    modprobe@.service systemd-pstore.service console-getty.service e2scrub_reap.service \
    e2scrub_all.timer fstrim.timer apt-daily.timer apt-daily-upgrade.timer

dpkg --install debs/*.deb
if before 18.04; then
    ln -s /usr/lib/python3.5-runtime/bin/python3.5 /usr/bin/python3.5
    ln -sf python3.5 /usr/bin/python3
fi
rm -r /setup
