- name: A new unit
  copy:
    dest: /etc/systemd/system/fresh.service
    content: "[Service]\nExecStart=/bin/sleep 1001\n[Install]\nWantedBy=multi-user.target\n"
  notify: Restart the new unit
- systemd: {name: fresh, state: started, enabled: true, daemon_reload: true}
  register: fresh
- name: A unit that is running gets another command
  copy:
    dest: /etc/systemd/system/veteran.service
    content: "[Service]\nExecStart=/bin/sleep 1002\n"
  notify: Restart the old unit
- ansible.builtin.systemd_service: {daemon_reload: true}
  register: reloaded
- service: {name: retiring, state: stopped, enabled: false}
  register: retiring
- systemd: {name: never-again.service, masked: true}
- systemd: {name: veteran}
  register: veteran
- service_facts:
  register: service_list
