# Makes accounts and groups, and gives the accounts their keys. It deletes nothing: somebody who has left is `locked`.

- name: Make the group {{ item.name }}
  become: true
  loop: "{{ provision.accounts.groups }}"
  group:
    name: "{{ item.name }}"
    gid: "{{ item.gid }}"
    system: "{{ item.system }}"

- name: Install the accounts' shells
  become: true
  when: provision.accounts.shell_packages | length > 0
  apt:
    name: "{{ provision.accounts.shell_packages }}"
    may_remove: []

- name: Make the account {{ item.name }}
  become: true
  loop: "{{ provision.accounts.users }}"
  user:
    name: "{{ item.name }}"
    uid: "{{ item.uid }}"
    group: "{{ item.group }}"
    groups: "{{ item.groups }}"
    append: true
    comment: "{{ item.comment }}"
    shell: "{{ item.shell }}"
    new_shell: /bin/bash
    home: "{{ item.home }}"
    home_mode: "{{ item.home_mode }}"
    locked: "{{ item.locked }}"

- name: Let {{ item.name }}'s keys in
  become: true
  loop: "{{ provision.accounts.users }}"
  authorized_key:
    user: "{{ item.name }}"
    key: "{{ item.authorized_keys | join('\n') }}"

- name: Take {{ item.name }}'s revoked keys out
  become: true
  loop: "{{ provision.accounts.users }}"
  authorized_key:
    user: "{{ item.name }}"
    key: "{{ item.revoked_keys | join('\n') }}"
    state: absent
