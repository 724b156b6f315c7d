- name: driver
  when: provision.gpus | length > 0
  check:
    script: driver_check.py
    argv: "{{ [provision.driver.version, provision.kernel.next] if provision.driver and provision.driver.managed else [] }}"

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
      - cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT && "$0" -x cu -c /dev/null -o empty.o && "$0" --version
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
    argv: "{{ [item.home, 'cudart'] + (['cublas', 'cufft', 'curand'] if item.managed and not item.components else []) }}"

- name: cuDNN
  loop: "{{ provision.toolkits | selectattr('cudnn') | list }}"
  check:
    script: cudnn_check.py
    argv: >-
      {{ [item.cudnn.version] + ([item.home ~ "/lib64", item.home ~ "/include"] if item.cudnn.method == "archive"
         else ["", "/usr/include", "/usr/include/" ~ ansible_architecture ~ "-linux-gnu"]) }}

- name: nvcc and CUDA_HOME are {{ provision.toolkits[0].version }} in {{ item.name }}'s login shell
  become: true
  become_user: "{{ item.name }}"
  when: provision.exports and provision.toolkits | length > 0 and provision.toolkits[0].has_nvcc
  loop: "{{ provision.users }}"
  check:
    argv:
      - sh
      - -c
      - nvcc --version && echo "CUDA_HOME is $CUDA_HOME" && test "$CUDA_HOME/." -ef "$0/."
      - "{{ provision.toolkits[0].home }}"
    shell: interactive
    expect: "{{ verify_default_release }}"

- name: nvcc {{ provision.toolkits[0].version }} is in {{ item.name }}'s ssh commands
  become: true
  become_user: "{{ item.name }}"
  when: provision.exports and provision.toolkits | length > 0 and provision.toolkits[0].has_nvcc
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
    shell: interactive
    expect: conda \d

- name: "{{ item.user }}'s env {{ item.name }} has Python {{ item.python }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  check:
    argv: ["{{ item.prefix }}/bin/python", --version]
    expect: Python {{ item.python | regex_escape }}\b

- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs | selectattr('declared') | list }}"
  check:
    script: env_check.py
    argv: "{{ [item.prefix] + item.declared }}"

- name: "{{ item.user }}'s env {{ item.name }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.envs }}"
  check:
    packages: "{{ item.wanted_packages }}"

- name: "{{ item.user }}'s env {{ item.env }}"
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.frameworks }}"
  check:
    script: framework_check.py
    argv: "{{ [item.name, item.version, provision.gpus | length, item.prefix, item.others | join(',')] + item.companions }}"
    shell: interactive
    conda_env: "{{ item.env }}"
    timeout: 1800 # a build without machine code for the card compiles its PTX at first use
