# Installs NVIDIA's driver from one origin, holds it at its version, makes sure that the kernel which boots next has its
# module, and loads that module. With `driver: unmanaged`, or on a host with no NVIDIA card, it does nothing.

# apt stops if one repository is listed with two different keys. The entry is added again below.
- name: Disable stale entries for NVIDIA's repository
  become: true
  when: driver_is_managed
  loop: "{{ provision.repository.stale_files }}"
  apt_source_off:
    path: "{{ item }}"
    url_end: "{{ provision.repository.url_end }}"
    keyring: "{{ provision.repository.keyring }}"
    backup: true

# This comes before any package moves, so that the host can still boot whatever fails later.
- name: Install the boot guard
  become: true
  when: driver_is_managed and provision.kernel.has_grub
  boot_guard:
    state: installed

# A kernel whose module did not build may have to wait for the compiler or the driver that later tasks install.
- name: Finish an interrupted dpkg
  become: true
  when: driver_is_managed
  apt_repair:
    may_stay: "{{ provision.driver_patterns + ['linux-*'] }}"

- name: Use the Ubuntu mirror
  become: true
  when: driver_is_managed
  apt_mirror:
    url: "{{ provision.mirror.apt }}"

# Ubuntu and NVIDIA use the same package names, and a mixed set does not load.
- name: Take the whole driver from one origin
  become: true
  when: driver_is_managed
  template:
    src: driver.pref.j2
    dest: /etc/apt/preferences.d/00-provision-driver.pref
    mode: "0644"

# The `cuda` role's pin keeps that repository away from a driver that came from elsewhere. That role writes the pin
# again, for the driver's new origin.
- name: Let the driver come from NVIDIA's repository
  become: true
  when: driver_is_managed and provision.driver.is_pinned_out
  file:
    path: /etc/apt/preferences.d/00-provision-cuda.pref
    state: absent

- name: Add NVIDIA's repository
  become: true
  when:
    - driver_is_managed
    - provision.repository.stale_files | length > 0 or driver_needs_nvidias_repository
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

# These normally come before the driver, because without headers DKMS skips the build and apt still succeeds.
- name: Install the kernel's headers and compiler
  become: true
  when: driver_is_managed and not provision.driver.goes_in_first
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
    may_remove: "{{ provision.driver_patterns + driver_cuda_metapackages }}"
    whole_driver: "{{ provision.driver.retaken }}"
    keep_outgoing: true
    allow_downgrade: true
    allow_change_held_packages: true

- name: Update the driver
  become: true
  when: driver_is_managed and provision.driver.updates
  driver_update:
    branch: "{{ provision.driver.branch }}"
    signed_modules: "{{ provision.driver.signed_modules }}"
    held_with_it: "{{ provision.driver.held_kernel_packages }}"

# Sometimes the driver has to go in first: apt installs nothing else while a mixed driver's dependencies are broken, or
# while the old driver's build fails.
- name: Install the kernel's headers and compiler
  become: true
  when: driver_is_managed and provision.driver.goes_in_first
  apt:
    name: "{{ provision.driver.build_packages }}"
    may_remove: []

# The first repair was allowed to leave the driver's and the kernel's packages unfinished.
- name: Finish what had to wait for the driver
  become: true
  when: driver_is_managed
  apt_repair:

# A kernel that came without its extra modules, the GPU's module or an initramfs would not give a working host.
- name: Install the newest kernel's missing packages
  become: true
  when: driver_is_managed
  whole_kernel:

- name: Restore the driver's lost files
  become: true
  when: driver_is_managed
  apt_intact:
    name: "{{ provision.driver_patterns }}"
    version: "{{ driver_branch_versions }}"

# An unattended upgrade would swap the libraries under the loaded module.
- name: Hold the driver
  become: true
  when: driver_is_managed
  apt_hold:
    name: "{{ provision.driver_patterns }}"
    version: "{{ driver_branch_versions }}"

# A signed module suits one release of the driver, so a kernel that moved by itself would have none.
- name: Hold the kernel with the driver
  become: true
  when: driver_is_managed
  apt_hold:
    name: "{{ provision.driver.held_kernel_packages }}"

- name: Let the kernel move again, now that DKMS builds the module
  become: true
  when: driver_is_managed
  apt_hold:
    name: "{{ provision.driver.freed_kernel_packages }}"
    state: released

- name: Load ib_umad at boot, through which Fabric Manager reaches the switches
  become: true
  when: driver_is_managed and provision.driver.needs_ib_umad
  copy:
    dest: /etc/modules-load.d/provision-fabric-manager.conf
    content: |
      ib_umad
    mode: "0644"

- name: Load ib_umad now
  become: true
  when: driver_is_managed and provision.driver.needs_ib_umad and provision.driver.runs
  command:
    cmd: modprobe ib_umad
    creates: /sys/module/ib_umad

# It cannot start without the module, so after a new driver it is only enabled, and the reboot starts it.
- name: Run Fabric Manager, without which NVSwitch gives CUDA error 802
  become: true
  when: driver_is_managed and provision.driver.fabric_manager
  service:
    name: nvidia-fabricmanager
    enabled: true
    state: "{{ 'started' if provision.driver.runs else omit }}"

# DKMS can build the module for the newest kernel, so that is tried before the guard settles for an older one.
- name: Build the module for the kernel that boots next
  become: true
  when: driver_is_managed and not provision.driver.signed
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: built
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.next }}"

- name: Build the module for the newer kernel that is being passed over
  become: true
  when:
    - driver_is_managed
    - not provision.driver.signed
    - provision.kernel.passed_over is not none
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: built
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.passed_over }}"

- name: Boot only kernels that have the module
  become: true
  when: driver_is_managed and provision.kernel.has_grub
  boot_guard:
    state: in_effect

- name: Check that the kernel that boots next has its signed module
  become: true
  when: driver_is_managed and provision.driver.signed
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: built
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.next }}"

- name: Load the module
  become: true
  when: driver_is_managed
  kernel_module:
    name: nvidia
    file: "{{ provision.driver.module_file }}"
    state: loaded
    version: "{{ provision.driver.version }}"
    kernel: "{{ provision.kernel.next }}"
