# Mounts disks and network folders, now and at each boot. It never formats anything.

- name: Install what mounts the network folders
  become: true
  when: provision.mounts.packages | length > 0
  apt:
    name: "{{ provision.mounts.packages }}"
    may_remove: []

- name: "{{ 'Unmount' if item.state == 'absent' else 'Mount' }} {{ item.path }}"
  become: true
  loop: "{{ provision.mounts.list }}"
  mount:
    path: "{{ item.path }}"
    src: "{{ item.src }}"
    fstype: "{{ item.fstype }}"
    opts: "{{ item.opts }}"
    over_files: "{{ item.over_files }}"
    state: "{{ item.state }}"

- name: "{{ item.path }} is mounted"
  loop: "{{ provision.mounts.list | selectattr('state', 'eq', 'mounted') | list }}"
  check:
    argv: [mountpoint, "{{ item.path }}"]
