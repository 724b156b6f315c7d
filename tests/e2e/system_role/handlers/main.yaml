- name: Restart the new unit
  service: {name: fresh, state: restarted}
- name: Restart the old unit
  service: {name: veteran, state: restarted}
