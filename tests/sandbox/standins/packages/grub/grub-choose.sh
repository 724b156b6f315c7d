#!/bin/sh
# Stand-in for grub-reboot and grub-set-default. Like them, it does not check that the entry exists.
set -e
if [ $# != 1 ]; then
    echo "Usage: ${0##*/} MENU_ENTRY" >&2
    exit 1
fi
grub-editenv /boot/grub/grubenv unset next_entry
grub-editenv /boot/grub/grubenv set "@VARIABLE@=$1"
