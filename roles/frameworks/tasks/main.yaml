- name: Install {{ item.name }}'s frameworks from conda-forge
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs | selectattr('conda_frameworks') | list }}"
  conda_env:
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda }}"
    python: "{{ item.python }}"
    packages: "{{ item.conda_packages + item.conda_frameworks }}"
    channels: "{{ item.channels }}"
    accept_tos: "{{ provision.conda.accept_tos }}"

# One pip run, so that no other package can pull in a different build of the framework.
- name: Install {{ item.name }}'s frameworks and packages with pip
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs | selectattr('pip') | list }}"
  pip:
    virtualenv: "{{ item.prefix }}"
    virtualenv_command: []
    name: "{{ item.pip }}"
    extra_args: "{{ item.pip_args }}"

# LD_LIBRARY_PATH is set for these envs alone: elsewhere the system's libraries would hide a framework's own.
- name: Make the folder for {{ item.name }}'s activate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_library_path }}"
  file:
    path: "{{ item.prefix }}/etc/conda/activate.d"
    state: directory

- name: Set LD_LIBRARY_PATH when {{ item.name }} is activated
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_library_path }}"
  template:
    src: activate.sh.j2
    dest: "{{ item.prefix }}/etc/conda/activate.d/provision.sh"

- name: Remove {{ item.name }}'s activate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_without_library_path }}"
  file:
    path: "{{ item.prefix }}/etc/conda/activate.d/provision.sh"
    state: absent

- name: Make the folder for {{ item.name }}'s deactivate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_library_path }}"
  file:
    path: "{{ item.prefix }}/etc/conda/deactivate.d"
    state: directory

- name: Restore LD_LIBRARY_PATH when {{ item.name }} is deactivated
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_library_path }}"
  template:
    src: deactivate.sh.j2
    dest: "{{ item.prefix }}/etc/conda/deactivate.d/provision.sh"

- name: Remove {{ item.name }}'s deactivate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_without_library_path }}"
  file:
    path: "{{ item.prefix }}/etc/conda/deactivate.d/provision.sh"
    state: absent
