# A sandbox host cannot change the running kernel's parameters.
- ansible.posix.sysctl: {name: vm.swappiness, value: 7, sysctl_file: /etc/sysctl.d/lab.conf, reload: false}
- sysctl: {name: net.ipv4.ip_forward, value: true, sysctl_file: /etc/sysctl.d/lab.conf, reload: false}
- sysctl: {name: kernel.panic, state: absent, sysctl_file: /etc/sysctl.d/lab.conf, reload: false}
- sysctl: {name: kernel.ostype, value: Linux, sysctl_file: /etc/sysctl.d/same.conf, sysctl_set: true, reload: false}

- ansible.posix.mount: {path: /mnt/scratch, src: tmpfs, fstype: tmpfs, opts: "size=8m,nofail", state: mounted}
  register: scratch
- mount: {path: /mnt/later, src: LABEL=later, fstype: xfs, opts: "nofail,noauto", dump: 1, passno: 2, state: present}
- mount: {path: /mnt/briefly, src: tmpfs, fstype: tmpfs, state: ephemeral}
- mount: {path: /mnt/resting, state: unmounted}
- mount: {path: /mnt/forgotten, state: absent_from_fstab}
- mount: {path: none, src: /swap.one, fstype: swap, state: absent_from_fstab}
