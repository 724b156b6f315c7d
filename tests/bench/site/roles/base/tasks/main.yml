- name: Read the system's variables
  include_vars: "{{ ansible_os_family }}.yml"
- name: Install the packages
  include_tasks: "packages-{{ ansible_os_family }}.yml"
- name: Make the lab's folders
  file: {path: "/opt/lab/{{ item }}", state: directory, mode: "0755"}
  with_items: [etc, bin, data]
- name: Count the CPUs
  command: nproc
  register: cpus
  changed_when: false
  check_mode: false
- name: Work out the threads
  set_fact:
    threads: "{{ cpus.stdout | int * 2 }}"
- name: Set the lab's path
  blockinfile:
    path: /etc/profile
    block: export PATH=$PATH:/opt/lab/bin
- name: Make the lab's group
  group: {name: labusers, gid: 4000}
