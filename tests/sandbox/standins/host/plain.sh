#!/bin/sh
# What every host needs, disguised or not. Runs once, in a chroot.
set -eu
cd /setup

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
    install -d -m 700 -o $account -g $account /home/$account/.ssh
    install -m 600 -o $account -g $account /dev/null /home/$account/.ssh/authorized_keys
done
rm -f /etc/ssh/ssh_host_*
: >/etc/motd

# Masked: what would touch the shared kernel, or take apt's locks at a random time.
systemctl --quiet mask systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service \
    modprobe@.service systemd-pstore.service console-getty.service e2scrub_reap.service \
    e2scrub_all.timer fstrim.timer apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service

# logind tracks every login. Starting a service manager for each user as well would make logins slow.
systemctl --quiet mask user@.service
