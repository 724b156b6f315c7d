# Checks that the stack works, from the driver up to each framework, and changes nothing. A task's name is the name of
# its check in the output. The scripts are in files/.

- name: driver
  when: provision.gpus | length > 0
  check:
    script: driver_check.py
    argv: "{{ [provision.driver.version, provision.kernel.next] if verify_driver_is_managed else [] }}"

- name: GPU
  when: provision.gpus | length > 0
  check:
    script: gpu_check.py
    argv: "{{ provision.gpus }}"
    timeout: 300

- name: nvcc {{ item.version }} compiles
  loop: "{{ verify_compilers }}"
  check:
    argv:
      - sh
      - -c
      - >-
        folder=$(mktemp -d) && trap 'rm -r "$folder"' EXIT &&
        "$0" -x cu -c /dev/null -o "$folder/empty.o" && "$0" --version
      - "{{ item.home }}/bin/nvcc"
    expect: release {{ item.version | regex_escape }},

- name: /usr/local/cuda is {{ provision.toolkits[0].version }}
  when: provision.manage_cuda and provision.toolkits | length > 0
  check:
    argv:
      - sh
      - -c
      - echo "it leads to $(readlink -f /usr/local/cuda)"; test /usr/local/cuda/. -ef "$0/."
      - "{{ provision.toolkits[0].home }}"

- name: CUDA {{ item.version }}
  loop: "{{ verify_compilers }}"
  check:
    script: toolkit_check.py
    argv: "{{ [item.home] + verify_item_libraries }}"

- name: cuDNN
  loop: "{{ provision.toolkits | selectattr('cudnn') | list }}"
  check:
    script: cudnn_check.py
    argv: "{{ [item.cudnn.version] + verify_item_cudnn_folders }}"

- name: nvcc and CUDA_HOME are {{ provision.toolkits[0].version }} in {{ item.name }}'s login shell
  become: true
  become_user: "{{ item.name }}"
  when: verify_shells_have_nvcc
  loop: "{{ provision.users }}"
  check:
    argv:
      - sh
      - -c
      - nvcc --version && echo "CUDA_HOME is $CUDA_HOME" && test "$CUDA_HOME/." -ef "$1/."
      - sh
      - "{{ provision.toolkits[0].home }}"
    shell: login
    expect: "{{ verify_default_release }}"

- name: nvcc {{ provision.toolkits[0].version }} is in {{ item.name }}'s ssh commands
  become: true
  become_user: "{{ item.name }}"
  when: verify_shells_have_nvcc
  loop: "{{ provision.users }}"
  check:
    argv: [nvcc, --version]
    shell: ssh
    expect: "{{ verify_default_release }}"

- name: conda is in {{ item.name }}'s login shell
  become: true
  become_user: "{{ item.name }}"
  when: provision.exports
  loop: "{{ provision.users | selectattr('conda') | list }}"
  check:
    argv: [conda, --version]
    shell: login
    expect: conda \d

- name: "{{ item.name }}'s login shell"
  become: true
  become_user: "{{ item.name }}"
  when: provision.exports and provision.gpus | length > 0
  loop: "{{ provision.users }}"
  check:
    script: gpu_check.py
    argv: [--open]
    shell: login

- name: "{{ item.name }}'s shell"
  become: true
  become_user: "{{ item.name }}"
  when: provision.exports
  loop: "{{ provision.users | selectattr('exports') | list }}"
  check:
    script: exports_check.py
    argv: "{{ item.export_values }}"
    shell: login

- name: "{{ item.user }}'s env {{ item.name }} has Python {{ item.python }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  check:
    argv: ["{{ item.prefix }}/bin/python", --version]
    expect: Python {{ item.python | regex_escape }}\b

# The declared packages are installed, and pip's still have their files.
- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs | selectattr('declared') | list }}"
  check:
    script: env_check.py
    argv: "{{ [item.prefix] + item.declared }}"

# The env has the packages that were asked for, and their dependencies.
- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  check:
    packages: "{{ item.wanted_packages }}"

# Each framework computes, in the shell and the activated env that its user would have.
- name: "{{ item.user }}'s env {{ item.env }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.frameworks + provision.other_frameworks }}"
  check:
    script: framework_check.py
    argv: "{{ verify_item_framework_arguments + [item.check] + item.companions }}"
    shell: login
    conda_env: "{{ omit if item.is_venv else item.env }}"
    venv: "{{ item.prefix if item.is_venv else omit }}"
    timeout: 1800 # a build without machine code for the card compiles its PTX at first use

# The declared packages import, their extensions load and have code for the cards, and ~/.local hides none of them.
- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.env_uses }}"
  check:
    script: import_check.py
    argv: "{{ [provision.capabilities | join(','), item.checkout, item.package, item.prefix] + item.imports }}"
    shell: login
    conda_env: "{{ omit if item.is_venv else item.name }}"
    venv: "{{ item.prefix if item.is_venv else omit }}"
    timeout: 1800

- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.env_uses | selectattr('jupyter') | list }}"
  check:
    script: kernel_check.py
    argv: "{{ [item.name, item.prefix] + item.variables }}"
    python: "{{ item.prefix }}/bin/python"
    timeout: 300
