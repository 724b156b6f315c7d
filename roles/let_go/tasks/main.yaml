# Lets go of the parts that have become `unmanaged` or `absent`, so that apt and the shells work without provision.
# It is added to a host's roles when it is needed, and `provision release` runs it for every part.

# These three come before our pins go, so that at no time could `apt upgrade` mix two drivers or leave the branch.
- name: Switch NVIDIA's repository off, since it would replace Ubuntu's driver
  become: true
  loop: "{{ provision.let_go.nvidia_sources }}"
  apt_source_off:
    path: "{{ item }}"
    url_end: "{{ provision.repository.url_end }}"

- name: Prefer NVIDIA's repository, as NVIDIA's own instructions do
  become: true
  when: provision.let_go.needs_nvidias_pin
  copy:
    dest: /etc/apt/preferences.d/cuda-repository-pin-600
    content: |
      Package: *
      Pin: release l=NVIDIA CUDA
      Pin-Priority: 600
    mode: "0644"

- name: Keep the driver to its branch with NVIDIA's own package
  become: true
  when: provision.let_go.nvidias_pinning | length > 0
  apt:
    name: "{{ provision.let_go.nvidias_pinning }}"
    may_remove: []

# The driver's pin is what shows that these holds are ours, so they go first.
- name: Release the holds
  become: true
  when: provision.let_go.holds | length > 0
  apt_hold:
    name: "{{ provision.let_go.holds }}"
    state: released

- name: Remove {{ item }}
  become: true
  loop: "{{ provision.let_go.pins + provision.let_go.boot_guard }}"
  file:
    path: "{{ item }}"
    state: absent

- name: Let GRUB start the newest kernel again
  become: true
  when: provision.let_go.needs_new_menu
  command: update-grub

- name: Make the exports in {{ item.path }} the account's own
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.let_go.shells }}"
  plain_exports:
    path: "{{ item.path }}"

- name: Remove {{ item }}
  become: true
  loop: "{{ provision.let_go.shell_files }}"
  file:
    path: "{{ item }}"
    state: absent
