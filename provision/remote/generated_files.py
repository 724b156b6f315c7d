"""The files that Ubuntu and its packages' scripts make by themselves, and so make again after a reinstall."""

import fnmatch
import re

# A `*` also matches `/`.
_PATTERNS = """
/run /lost+found /*/lost+found /swapfile /swap.img /cdrom /snap /initrd.img* /vmlinuz* /*.usr-is-merged
/boot/initrd.img* /boot/vmlinuz* /boot/grub /boot/efi */__pycache__ *.pyc *.dpkg-dist *.dpkg-new *.ucf-dist
*.provision-turn /lib/modules

/etc/.pwd.lock /etc/.updated /etc/.resolv.conf.* /etc/adjtime /etc/machine-id /etc/mtab /etc/resolv.conf /etc/shells
/etc/passwd /etc/passwd- /etc/group /etc/group- /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/sub[ug]id
/etc/sub[ug]id- /etc/fstab /etc/ld.so.cache /etc/python3/debian_config /etc/mailcap /etc/papersize /etc/networks
/etc/motd /etc/security/opasswd /etc/alternatives /etc/rc?.d /etc/ssl/certs/java /etc/ssl/certs/ca-certificates.crt
/etc/ssl/*/ssl-cert-snakeoil.* /etc/ca-certificates.conf* /etc/console-setup /etc/fonts/conf.d /etc/xml /etc/sgml
/etc/runit /etc/lvm/archive /etc/lvm/backup /etc/apparmor.d/tunables/*.d /etc/cloud/ds-identify.cfg
/etc/apt/apt.conf.d/01autoremove-kernels /etc/apt/*.save /etc/apt/*.distUpgrade /etc/apt/*.orig /etc/apt/*.gpg~
/etc/systemd/system/snap[.-]* /etc/systemd/system/*.wants/snap[.-]* /etc/udev/rules.d/70-snap.* /etc/ssh/*.pub

/usr/lib/modules /usr/lib/locale /usr/lib/udev/hwdb.bin /usr/lib/ccache /usr/lib/*.cache /usr/lib/jvm/*.jsa
/usr/lib/*/plugins.dat /usr/lib/cups/backend /usr/lib/aspell /usr/share/*.cache /usr/share/mime /usr/share/info/dir*
/usr/share/*/gschemas.compiled /usr/share/*fonts/*.uuid /usr/local/share/fonts/.uuid /usr/share/fonts/*/fonts.*
/usr/share/fonts/*/encodings.dir /usr/share/emacs /usr/local/man

/var/.updated /var/backups/alternatives.* /var/backups/apt.* /var/backups/dpkg.* /var/backups/passwd.bak
/var/backups/*shadow.bak /var/backups/group.bak /var/crash /var/lock /var/run /var/metrics /var/spool/anacron
/var/spool/cups /var/spool/mail /var/spool/postfix /var/spool/rsyslog /var/spool/cron/atjobs/.SEQ
"""
# The folders of /var/lib in which the system keeps its own state. Any other may hold people's data, as a database's.
_SYSTEM_STATE = """
AccountsService NetworkManager PackageKit alsa app-info apport apt aspell avahi-autoipd bluetooth boltd chrony cloud
colord command-not-found dbus dhcp dictionaries-common dkms dpkg emacsen-common fprint fwupd gdm3 geoclue ghostscript
grub ieee-data initramfs-tools ispell landscape locales logrotate man-db misc mlocate nfs nvidia os-prober pam plocate
plymouth polkit-1 power-profiles-daemon private python sgml-base shells.state shim-signed snapd sudo swcatalog systemd
tex-common texmf tpm ubuntu-advantage ubuntu-drivers-common ubuntu-release-upgrader ucf udisks2 unattended-upgrades
update-manager update-notifier upower ureadahead usbutils vim whoopsie xfonts xkb xml-core
"""


def _expression() -> str:
    patterns = _PATTERNS.split() + ["/var/lib/" + name for name in _SYSTEM_STATE.split()]
    # Python 3.5 ends each expression with flags, which may stand only once.
    return "|".join(fnmatch.translate(pattern).replace("(?ms)", "") for pattern in patterns)


_GENERATED = re.compile(_expression())


def is_generated(path: str) -> bool:
    return bool(_GENERATED.match(path))
