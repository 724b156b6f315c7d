#!/bin/sh
exec grub-mkconfig -o /boot/grub/grub.cfg "$@"
