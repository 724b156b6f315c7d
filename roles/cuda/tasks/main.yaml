# Installs the CUDA toolkits from NVIDIA's repository without touching the driver, gives each nvcc a gcc that it
# accepts, sets /usr/local/cuda, and removes the toolkits that are marked as absent.

# apt stops if one repository is listed with two different keys. The entry is added again below.
- name: Disable stale entries for NVIDIA's repository
  become: true
  when: cuda_managed | length > 0
  loop: "{{ provision.repository.stale_files }}"
  apt_source_off:
    path: "{{ item }}"
    url_end: "{{ provision.repository.url_end }}"
    keyring: "{{ provision.repository.keyring }}"
    backup: true

- name: Finish an interrupted dpkg
  become: true
  when: cuda_managed | length > 0
  apt_repair:
    may_stay: "{{ provision.driver_patterns }}"

- name: Use the Ubuntu mirror
  become: true
  when: cuda_managed | length > 0
  apt_mirror:
    url: "{{ provision.mirror.apt }}"

- name: Keep NVIDIA's repository away from a driver that came from elsewhere
  become: true
  when: cuda_managed | length > 0
  template:
    src: cuda.pref.j2
    dest: /etc/apt/preferences.d/00-provision-cuda.pref
    mode: "0644"

- name: Add NVIDIA's repository
  become: true
  when:
    - cuda_managed | length > 0
    - provision.repository.stale_files | length > 0 or cuda_from_network | length > 0
  apt_source:
    filename: "{{ provision.repository.name }}"
    url: "{{ provision.repository.url }}"
    keyring: "{{ provision.repository.keyring }}"
    keyring_package: "{{ provision.repository.keyring_package }}"

- name: Add the local repository of CUDA {{ item.version }}
  become: true
  loop: "{{ cuda_from_local_repo }}"
  apt_local_source:
    src: "{{ item.local_repo }}"
    sha256: "{{ item.sha256 }}"
    name: cuda-repo-*{{ cuda_item_suffix }}-local*

# Left to itself, the link jumps to a newer toolkit as soon as its first package is in.
- name: Keep /usr/local/cuda where it is meanwhile
  become: true
  when:
    - provision.default_toolkit is not none
    - provision.toolkits_to_come | length > 0
    - provision.manage_cuda
  alternative:
    name: cuda
    link: /usr/local/cuda
    path: /usr/local/cuda-{{ provision.default_toolkit }}

# The packages are never `cuda` or `cuda-X-Y`, which would bring a driver of their own.
- name: Install CUDA {{ item.version }}
  become: true
  loop: "{{ cuda_managed }}"
  apt:
    name: "{{ item.packages }}"
    locked: "{{ item.locked }}"
    protect: "{{ cuda_driver_packages }}"
    may_remove: []
    # An old toolkit's cuBLAS has the same package name as the next toolkit's.
    allow_downgrade: "{{ item.cublas | length > 0 }}"

- name: Restore CUDA {{ item.version }}'s lost files
  become: true
  loop: "{{ cuda_managed }}"
  apt_intact:
    name:
      - cuda-*-{{ cuda_item_suffix }}
      - lib*-{{ cuda_item_suffix }}

# `item.gcc` is set only where the system's default gcc is too new for this nvcc.
- name: Install a gcc that nvcc {{ item.version }} accepts
  become: true
  loop: "{{ cuda_with_nvcc }}"
  apt:
    name: "{{ ['gcc-' ~ item.gcc, 'g++-' ~ item.gcc] if item.gcc else ['gcc', 'g++'] }}"
    may_remove: []

# nvcc puts nvvm/bin first on its own PATH, so these links change no other program's compiler.
- name: Make nvcc {{ item.version }}'s own program folder
  become: true
  loop: "{{ cuda_with_older_gcc }}"
  file:
    path: "{{ item.home }}/nvvm/bin"
    state: directory

- name: Give nvcc {{ item.version }} its gcc
  become: true
  loop: "{{ cuda_with_older_gcc }}"
  file:
    src: /usr/bin/gcc-{{ item.gcc }}
    path: "{{ item.home }}/nvvm/bin/gcc"
    state: link
    force: true

- name: Give nvcc {{ item.version }} its g++
  become: true
  loop: "{{ cuda_with_older_gcc }}"
  file:
    src: /usr/bin/g++-{{ item.gcc }}
    path: "{{ item.home }}/nvvm/bin/g++"
    state: link
    force: true

- name: Point /usr/local/cuda at the default toolkit
  become: true
  when: provision.manage_cuda and provision.toolkits | length > 0
  alternative:
    name: cuda
    link: /usr/local/cuda
    path: "{{ provision.toolkits[0].home }}"

# `after_envs` delays a task until the envs have been built, so that nothing is removed before all downloads succeed.
- name: Remove the cuDNN in CUDA {{ item }}
  tags: [after_envs]
  become: true
  loop: "{{ provision.absent_toolkits }}"
  cudnn_archive:
    toolkit: /usr/local/cuda-{{ item }}
    state: absent

- name: Remove {{ item }}
  tags: [after_envs]
  become: true
  loop: "{{ provision.absent_toolkit_files }}"
  file:
    path: "{{ item }}"
    state: absent

- name: Remove CUDA {{ item }}
  tags: [after_envs]
  become: true
  loop: "{{ provision.absent_toolkits }}"
  apt:
    name: "{{ cuda_absent_item_packages }}"
    state: absent
    purge: true
    protect: "{{ cuda_driver_packages }}"
    may_remove: "{{ cuda_absent_item_packages + cuda_metapackages }}"
