# Clones each env's repository, installs or builds what comes from pip, and writes the hooks that set an env's variables
# when it is activated. The `conda` role has made the envs.

- name: Install git, for pip
  become: true
  when: frameworks_envs_with_git | length > 0
  apt:
    name: git

- name: Check out {{ item.name }}'s repository
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_envs_with_repo }}"
  checkout:
    url: "{{ item.repo.url }}"
    ref: "{{ item.repo.ref }}"
    commit: "{{ item.repo.commit }}"
    path: "{{ item.repo.path }}"

# The frameworks' pins are in every pip run, so that no other package can pull in a different build.
- name: Install {{ item.name }}'s frameworks and packages with pip
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_envs_with_pip }}"
  pip:
    virtualenv: "{{ item.prefix }}"
    virtualenv_command: []
    first: "{{ item.pip_frameworks }}"
    wheels: "{{ item.wheels }}"
    name: "{{ item.pip }}"
    constraints: "{{ item.pip_constraints }}"
    from_conda: "{{ item.conda_packages }}"
    replaces: "{{ item.pip_outgoing }}"
    locked: "{{ item.locked_pip }}"
    declared: "{{ item.declared_pip }}"
    builds: "{{ item.builds }}"
    extra_args: "{{ item.pip_args }}"

- name: Note the day that {{ item.name }}'s packages are from
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_envs_with_day }}"
  copy:
    dest: "{{ item.prefix }}/.provision-as-of"
    content: "{{ item.as_of }}\n"

# Unlike a variable in a hook, this also holds without activation, and leaves other Pythons alone.
- name: Keep ~/.local out of {{ item.name }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  copy:
    src: provision-no-user-site.pth
    dest: "{{ item.site_packages }}/provision-no-user-site.pth"

# LD_LIBRARY_PATH is set for these envs alone: elsewhere the system's libraries would hide a framework's own.
- name: Make the folder for {{ item.name }}'s activate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_hooks }}"
  file:
    path: "{{ item.prefix }}/etc/conda/activate.d"
    state: directory

- name: Set LD_LIBRARY_PATH and other variables when {{ item.name }} is activated
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_hooks }}"
  template:
    src: activate.sh.j2
    mode: "{{ '0600' if item.has_secret_variables else omit }}"
    dest: "{{ item.prefix }}/etc/conda/activate.d/provision.sh"

- name: Remove {{ item.name }}'s activate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_without_hooks }}"
  file:
    path: "{{ item.prefix }}/etc/conda/activate.d/provision.sh"
    state: absent

- name: Make the folder for {{ item.name }}'s deactivate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_hooks }}"
  file:
    path: "{{ item.prefix }}/etc/conda/deactivate.d"
    state: directory

- name: Restore the variables when {{ item.name }} is deactivated
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_with_hooks }}"
  template:
    src: deactivate.sh.j2
    dest: "{{ item.prefix }}/etc/conda/deactivate.d/provision.sh"

- name: Remove {{ item.name }}'s deactivate hook
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ frameworks_without_hooks }}"
  file:
    path: "{{ item.prefix }}/etc/conda/deactivate.d/provision.sh"
    state: absent

- name: Keep {{ item.name }}'s Jupyter kernel in step
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.jupyter_kernels }}"
  jupyter_kernel:
    path: "{{ item.path }}"
    prefix: "{{ item.prefix }}"
    conda: "{{ item.conda or omit }}"
    state: "{{ item.state }}"
