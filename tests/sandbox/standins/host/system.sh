#!/bin/sh
# Installs a host's kernel, and its driver if it comes with one. Runs once, in a chroot.
set -eu

# The loader needs /proc to start Python 3.5. The mount is private to this build.
mount -t proc -o ro proc /proc

# DKMS builds for the running kernel, so the one that is being installed counts as running.
mkdir -p /run/sandbox /setup/lists/partial
printf %s @KERNEL@ >/run/sandbox/kernel

if [ @I386@ = yes ]; then
    dpkg --add-architecture i386
fi
echo "deb [trusted=yes] file:/setup/repository ./" >/setup/sources.list
apt_get() {
    apt-get --quiet --yes -o Dir::Etc::SourceList=/setup/sources.list -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists=/setup/lists -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
        -o Dir::Log=/setup -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 "$@"
}
apt_get update
apt_get install @PACKAGES@

rm -rf /setup /run/sandbox /run/reboot-required /run/reboot-required.pkgs
