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

# Channel by channel: no mirror carries them all, and one 404 fails a whole solve.
- name: Send {{ item.name }}'s conda channels to the mirror
  # With no values, it takes out a mirror that it wrote.
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.condarc"
    format: yaml
    replace: [default_channels, mirrored_channels]
    values: "{{ provision.conda.mirror_settings }}"

- name: Send {{ item.name }}'s pip to the mirror
  # With no index, it takes out a mirror that it wrote.
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.config/pip/pip.conf"
    format: ini
    values:
      global:
        index-url: "{{ provision.mirror.pypi or '' }}"

- name: Install the conda that holds the shared envs
  become: true
  when: provision.conda.shared is not none
  conda_install:
    prefix: "{{ provision.conda.shared.prefix }}"
    urls: "{{ provision.conda.shared.installer.urls }}"
    checksums: "{{ provision.conda.shared.installer.checksums }}"
    newest_in: "{{ provision.conda.shared.installer.newest_in }}"

- name: Make the folder for every conda's settings
  become: true
  when: provision.conda.shared is not none
  file:
    path: /etc/conda/condarc.d
    state: directory

- name: Let every conda find the shared envs by name
  become: true
  when: provision.conda.shared is not none
  copy:
    dest: /etc/conda/condarc.d/provision.yaml
    content: "envs_dirs: [{{ provision.conda.shared.envs }}]\n"
    mode: "0644"

- name: Remove {{ item.user }}'s env {{ item.name }}
  tags: [after_envs]
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.absent_envs }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    state: absent

# One solve, with any framework from conda in it, so that no other package can pull in a different build.
- name: Make {{ item.user }}'s env {{ item.name }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    python: "{{ item.python }}"
    packages: "{{ item.conda_packages }}"
    optional: "{{ item.through_conda }}"
    constraints: "{{ item.conda_constraints }}"
    channels: "{{ item.channels }}"
    settings: "{{ provision.conda.mirror_settings }}"
    cuda: "{{ provision.newest_cuda }}"
    accept_tos: "{{ provision.conda.accept_tos }}"
    rebuild: "{{ item.rebuild }}"
    locked: "{{ item.locked_conda }}"
    declared: "{{ item.declared_conda }}"
    later: "{{ item.pip_names }}"

# `conda_install` does this for a conda that is managed.
- name: Keep passwords out of {{ item.name }}'s conda records
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ [] if provision.conda.managed else provision.users | selectattr('conda') | list }}"
  conda_records:
    prefix: "{{ item.conda }}"
