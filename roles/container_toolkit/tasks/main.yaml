# Installs NVIDIA's container toolkit. It does not configure or restart Docker, since that would stop containers.

- name: Add the container toolkit's repository
  become: true
  when: provision.driver is not none
  apt_source:
    filename: nvidia-container-toolkit
    url: "{{ container_toolkit_site }}/stable/deb/{{ container_toolkit_debian_architecture }}"
    keyring: /usr/share/keyrings/nvidia-container-toolkit-keyring.gpg
    key_url: "{{ container_toolkit_key }}"

- name: Install the container toolkit
  become: true
  when: provision.driver is not none
  apt:
    name: nvidia-container-toolkit
    may_remove: []

- name: the container toolkit finds the GPUs
  become: true
  when: provision.driver is not none
  check:
    argv: [nvidia-container-cli, info]
    expect: "Device Index: +0"
