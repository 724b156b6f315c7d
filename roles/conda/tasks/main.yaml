- name: Make a folder for {{ item.name }}'s conda outside the home
  become: true
  loop: "{{ conda_users | selectattr('conda_needs_folder') | list }}"
  file:
    path: "{{ item.conda | dirname }}"
    state: directory

- name: Give that folder to {{ item.name }}
  become: true
  loop: "{{ conda_users | selectattr('conda_needs_folder') | list }}"
  file:
    path: "{{ item.conda }}"
    state: directory
    owner: "{{ item.name }}"
    group: "{{ item.group }}"

- name: Install conda for {{ item.name }}
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  conda_install:
    prefix: "{{ item.conda }}"
    urls: "{{ item.installer.urls }}"
    checksums: "{{ item.installer.checksums }}"
    newest_in: "{{ item.installer.newest_in }}"

- name: Set {{ item.name }}'s conda channels
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.condarc"
    format: yaml
    values:
      channels: "{{ provision.conda.channels }}"

# A mirror's URL under `channels` is bypassed by `-c pytorch`; a name mapped in `custom_channels` is not.
# Only these two are mapped: mirrors may not carry others, such as `nvidia`, and one 404 fails a whole solve.
- name: Send {{ item.name }}'s conda channels to the mirror
  become: true
  become_user: "{{ item.name }}"
  when: provision.mirror.conda is not none
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.condarc"
    format: yaml
    replace: [default_channels]
    values:
      show_channel_urls: true
      default_channels: ["{{ provision.mirror.conda }}/pkgs/main"]
      custom_channels:
        conda-forge: "{{ conda_mirror_cloud }}"
        pytorch: "{{ conda_mirror_cloud }}"
      mirrored_channels: # mamba's key
        conda-forge: ["{{ conda_mirror_cloud }}/conda-forge"]

- name: Send {{ item.name }}'s pip to the mirror
  become: true
  become_user: "{{ item.name }}"
  when: provision.mirror.pypi is not none
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.config/pip/pip.conf"
    format: ini
    values:
      global:
        index-url: "{{ provision.mirror.pypi }}"

- name: Make {{ item.user }}'s env {{ item.name }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    python: "{{ item.python }}"
    packages: "{{ item.conda_packages }}"
    channels: "{{ item.channels }}"
    accept_tos: "{{ provision.conda.accept_tos }}"
