#!/bin/sh
# Lists an RTX 3090 among the real PCI devices in sysfs. The kernel knows nothing of it.
set -eu

devices=/run/made-up-card
card=$devices/0000:01:00.0
mkdir -p "$card"
cp --archive /sys/bus/pci/devices/. "$devices"
echo 0x10de >"$card/vendor"
echo 0x2204 >"$card/device"
echo 0x030000 >"$card/class"
# Debian's driver packages run lspci, which wants a configuration space too.
head --bytes=256 /dev/zero >"$card/config"
mount --bind "$devices" /sys/bus/pci/devices
