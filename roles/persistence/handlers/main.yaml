# It cannot start without the module, so after a new driver the reboot starts it.
- name: Restart nvidia-persistenced
  become: true
  shell: systemctl daemon-reload{{ " && systemctl restart nvidia-persistenced" if persistence_driver_runs }}
