# Gives each toolkit its cuDNN, either by unpacking NVIDIA's archive into the toolkit or from NVIDIA's apt packages.

- name: Install zlib, which cuDNN loads
  become: true
  when: cudnn_toolkits | length > 0
  apt:
    name: zlib1g

- name: Unpack cuDNN {{ item.cudnn.version }} into CUDA {{ item.version }}
  become: true
  loop: "{{ cudnn_from_archive }}"
  cudnn_archive:
    toolkit: "{{ item.home }}"
    version: "{{ item.cudnn.version }}"
    src: "{{ item.cudnn.archive }}"
    sha256: "{{ item.cudnn.sha256 }}"
  notify: Update the loader's cache

# cuDNN 8 finds its own parts only through the loader's path.
- name: Put CUDA {{ item.version }} on the loader's path
  become: true
  loop: "{{ cudnn_from_archive }}"
  copy:
    dest: /etc/ld.so.conf.d/provision-cuda-{{ item.version }}.conf
    content: "{{ item.home }}/lib64\n"
    mode: "0644"
  notify: Update the loader's cache

- name: Add NVIDIA's repository
  become: true
  when: cudnn_from_apt | length > 0
  apt_source:
    filename: "{{ provision.repository.name }}"
    url: "{{ provision.repository.url }}"
    keyring: "{{ provision.repository.keyring }}"
    keyring_package: "{{ provision.repository.keyring_package }}"

- name: Pin cuDNN's packages to one version
  become: true
  when: cudnn_from_apt | length > 0
  template:
    src: cudnn.pref.j2
    dest: /etc/apt/preferences.d/00-provision-cudnn.pref
    mode: "0644"

- name: Install cuDNN {{ item.cudnn.version }}
  become: true
  loop: "{{ cudnn_from_apt }}"
  apt:
    name: "{{ cudnn_item_pinned_packages }}"
    locked: "{{ item.cudnn.locked }}"
    allow_downgrade: true
    may_remove: [libcudnn*, cudnn*]

- name: Restore the packaged cuDNN's lost files
  become: true
  when: cudnn_packaged | length > 0
  apt_intact:
    name: libcudnn*

- name: Remove an unpacked cuDNN that would hide the packaged one
  become: true
  loop: "{{ cudnn_from_apt }}"
  cudnn_archive:
    toolkit: "{{ item.home }}"
    state: absent
  notify: Update the loader's cache
