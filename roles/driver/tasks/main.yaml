- name: Disable stale entries for NVIDIA's repository
  become: true
  when: driver_is_managed
  loop: "{{ provision.repository.stale_files }}"
  apt_source_off:
    path: "{{ item }}"
    url_end: "{{ provision.repository.url_end }}"
    keyring: "{{ provision.repository.keyring }}"
    backup: true

- name: Finish an interrupted dpkg
  become: true
  when: driver_is_managed
  apt_repair:
    may_stay: "{{ provision.driver_patterns }}"

- name: Use the Ubuntu mirror
  become: true
  when: driver_is_managed and provision.mirror.apt is not none
  apt_mirror:
    url: "{{ provision.mirror.apt }}"

- name: Take the whole driver from one origin
  become: true
  when: driver_is_managed
  template:
    src: driver.pref.j2
    dest: /etc/apt/preferences.d/00-provision-driver.pref
    mode: "0644"

- name: Add NVIDIA's repository
  become: true
  when:
    - driver_is_managed
    - provision.repository.stale_files | length > 0 or (provision.driver.source == "nvidia" and not provision.driver.kept)
  apt_source:
    filename: "{{ provision.repository.name }}"
    url: "{{ provision.repository.url }}"
    keyring: "{{ provision.repository.keyring }}"
    keyring_package: "{{ provision.repository.keyring_package }}"

- name: Use Debian's non-free archive
  become: true
  when: driver_is_managed and ansible_distribution == "Debian" and not provision.driver.kept
  loop: [/etc/apt/sources.list, /etc/apt/sources.list.d/debian.sources]
  apt_components:
    path: "{{ item }}"
    suite: "{{ ansible_distribution_release }}"
    components: [contrib, non-free, non-free-firmware]

# First, because without headers DKMS skips the build and apt still succeeds.
- name: Install the kernel's headers and compiler
  become: true
  when: driver_is_managed and not provision.driver.retaken
  apt:
    name: "{{ provision.driver.build_packages }}"
    may_remove: []

- name: Remove the runfile's driver
  become: true
  when: driver_is_managed and provision.driver.replaces_runfile
  no_runfile:

- name: Install the driver
  become: true
  when: driver_is_managed
  apt:
    name: "{{ provision.driver.packages }}"
    state: "{{ 'latest' if provision.driver.retaken else 'present' }}"
    locked: "{{ provision.driver.locked }}"
    replaces: "{{ provision.driver.outgoing }}"
    may_remove: "{{ provision.driver_patterns + ['cuda', 'cuda-[0-9]*', 'cuda-runtime-*', 'cuda-demo-suite-*'] }}"
    keep_outgoing: true
    allow_downgrade: true
    allow_change_held_packages: true

# apt installs nothing else while a mixed driver's dependencies are broken.
- name: Install the kernel's headers and compiler
  become: true
  when: driver_is_managed and provision.driver.retaken
  apt:
    name: "{{ provision.driver.build_packages }}"
    may_remove: []

- name: Restore the driver's lost files
  become: true
  when: driver_is_managed
  apt_intact:
    name: "{{ provision.driver_patterns }}"
    version: "{{ provision.driver.branch }}.*"

# An unattended upgrade would swap the libraries under the loaded module.
- name: Hold the driver
  become: true
  when: driver_is_managed
  apt_hold:
    name: "{{ provision.driver_patterns }}"
    version: "{{ provision.driver.branch }}.*"

# It cannot start without the module, so after a new driver the reboot starts it.
- name: Run Fabric Manager, without which NVSwitch gives CUDA error 802
  become: true
  when: driver_is_managed and provision.driver.fabric_manager
  service:
    name: nvidia-fabricmanager
    enabled: true
    state: "{{ 'started' if provision.driver.runs else omit }}"

- name: Have the module built for the kernel that boots next
  become: true
  when: driver_is_managed
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: built
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.next }}"

- name: Have the module loaded
  become: true
  when: driver_is_managed
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: loaded
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.next }}"
