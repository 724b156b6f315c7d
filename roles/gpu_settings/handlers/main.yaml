- name: Reboot to load the modules with their new options
  become: true
  reboot:
    msg: the modules' options have changed
