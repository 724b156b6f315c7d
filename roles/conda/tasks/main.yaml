# Installs conda for each account, sets its channels and mirrors, and makes or removes the envs with their conda
# packages. It makes the virtualenvs too. What comes from pip is left to the `frameworks` role.

- name: Install the conda that all accounts share
  become: true
  when: provision.conda.for_all is not none
  conda_install:
    prefix: "{{ provision.conda.for_all.prefix }}"
    urls: "{{ provision.conda.for_all.installer.urls }}"
    checksums: "{{ provision.conda.for_all.installer.checksums }}"
    newest_in: "{{ provision.conda.for_all.installer.newest_in }}"

- name: Put that conda in every account's login shell
  become: true
  when: provision.conda.for_all is not none
  copy:
    dest: /etc/profile.d/provision-conda.sh
    content: |
      # Written by provision. An account that has loaded a conda already keeps it.
      if [ -z "${CONDA_EXE-}" ] && [ -r {{ conda_script_for_all }} ]; then . {{ conda_script_for_all }}; fi
    mode: "0644"

# The account cannot make these folders itself, so root does.
- name: Make a folder for {{ item.name }}'s conda outside the home
  become: true
  loop: "{{ conda_users_outside_home }}"
  file:
    path: "{{ item.conda | dirname }}"
    state: directory

- name: Let {{ item.name }} own the folder for conda
  become: true
  loop: "{{ conda_users_outside_home }}"
  file:
    path: "{{ item.conda }}"
    state: directory
    owner: "{{ item.name }}"
    group: "{{ item.group }}"

- name: Install conda for {{ item.name }}
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users | selectattr('owns_conda') | list }}"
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

# Each channel is redirected by itself, since no mirror carries them all and one 404 fails a whole solve.
# With no mirror there are no values, and the task takes out any that it wrote before.
- name: Send {{ item.name }}'s conda channels to the mirror
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.condarc"
    format: yaml
    replace: [default_channels, mirrored_channels]
    values: "{{ provision.conda.mirror_settings }}"

# With no mirror the index is empty, and the task takes out any that it wrote before.
- name: Send {{ item.name }}'s pip to the mirror
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_users }}"
  config_merge:
    path: "{{ item.home }}/.config/pip/pip.conf"
    format: ini
    values:
      global:
        index-url: "{{ provision.mirror.pypi or '' }}"

# This one belongs to root, since root must not run what an account can change.
- name: Install the conda that holds the shared envs
  become: true
  when: provision.conda.shared is not none and provision.conda.shared != provision.conda.for_all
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

# `after_envs` delays a task until the envs have been built, so that nothing is removed before all downloads succeed.
- name: Remove {{ item.user }}'s env {{ item.name }}
  tags: [after_envs]
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.absent_envs | rejectattr('is_venv') | list }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    state: absent
    successor: "{{ item.successor }}"
    python: "{{ item.python }}"
    later: "{{ item.kept_packages }}"

# Any framework from conda is in the same solve as the other packages, so that none can pull in a different build.
- name: Make {{ item.user }}'s env {{ item.name }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs | rejectattr('is_venv') | list }}"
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

# For a conda that this role installs, `conda_install` has done this already.
- name: Keep passwords out of {{ item.name }}'s conda records
  become: true
  become_user: "{{ item.name }}"
  loop: "{{ conda_unmanaged_users }}"
  conda_records:
    prefix: "{{ item.conda }}"

- name: Install what the host's Python needs for virtualenvs
  become: true
  when: provision.python_packages | length > 0
  apt:
    name: "{{ provision.python_packages }}"
    may_remove: []

- name: Install Python {{ item.python }} for {{ item.user }}'s virtualenvs
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.base_pythons }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    python: "{{ item.python }}"
    channels: "{{ provision.conda.channels }}"
    settings: "{{ provision.conda.mirror_settings }}"
    accept_tos: "{{ provision.conda.accept_tos }}"

- name: Make a folder for {{ item.user }}'s virtualenv {{ item.name }} outside the home
  become: true
  loop: "{{ conda_venvs | selectattr('needs_folder') | list }}"
  new_folder:
    path: "{{ item.prefix | dirname }}"
    owner: "{{ item.user }}"

- name: Make {{ item.user }}'s virtualenv {{ item.name }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ conda_venvs }}"
  venv:
    prefix: "{{ item.prefix }}"
    python: "{{ item.python }}"
    base_python: "{{ item.base_python }}"
    rebuild: "{{ item.rebuild }}"
    later: "{{ item.pip_names }}"
    hooks: "{{ item.has_hooks }}"

- name: Remove {{ item.user }}'s virtualenv {{ item.name }}
  tags: [after_envs]
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.absent_envs | selectattr('is_venv') | list }}"
  venv:
    prefix: "{{ item.prefix }}"
    state: absent
