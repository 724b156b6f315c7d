#!/bin/sh
# Stand-in grub-mkconfig. The settings are shell scripts, and are read as the real tool reads them.
set -e

grub_cfg=
if [ "${1-}" = -o ]; then
    grub_cfg=$2
fi
if [ "$(id -u)" != 0 ]; then
    echo "grub-mkconfig: You must run this as root" >&2
    exit 1
fi

GRUB_DEVICE=/dev/nvme0n1p2
GRUB_DEVICE_UUID=6f1c2a9e-3b7d-4c58-9e21-5a0d8b47c3f6
GRUB_DEVICE_BOOT=$GRUB_DEVICE
GRUB_DEVICE_BOOT_UUID=$GRUB_DEVICE_UUID
if [ "$(stat -c %m /boot)" = /boot ]; then
    GRUB_DEVICE_BOOT=/dev/nvme0n1p3
    GRUB_DEVICE_BOOT_UUID=b2e4d7a1-90c6-4f3b-8d15-7c6e2f0a9b48
fi

for settings_file in /etc/default/grub /etc/default/grub.d/*.cfg; do
    if [ -e "$settings_file" ]; then
        echo "Sourcing file \`$settings_file'" >&2
        . "$settings_file"
    fi
done
export GRUB_DEVICE GRUB_DEVICE_UUID GRUB_DEVICE_BOOT_UUID GRUB_DEFAULT GRUB_TIMEOUT GRUB_DISTRIBUTOR GRUB_TOP_LEVEL \
    GRUB_CMDLINE_LINUX GRUB_CMDLINE_LINUX_DEFAULT GRUB_DISABLE_SUBMENU GRUB_DISABLE_RECOVERY

echo "Generating grub configuration file ..." >&2
if [ -z "$grub_cfg" ]; then
    /usr/lib/grub/write-menu
else
    umask 077
    /usr/lib/grub/write-menu >"$grub_cfg.new"
    mv "$grub_cfg.new" "$grub_cfg"
fi
echo done >&2
