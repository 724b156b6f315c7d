# Gives the cards a power limit and a compute mode, and the driver's modules their options, in ways that outlast a reboot.

# This comes first, since it refuses a limit that a card cannot have. A new driver gets the limits when it boots.
- name: Set the cards' limits
  become: true
  when: gpu_settings_applies and gpu_settings_has_limits and provision.driver.runs
  gpu_limits:
    power_limits: "{{ provision.gpu_settings.power_limits }}"
    compute_mode: "{{ provision.gpu_settings.compute_mode }}"

- name: Write the unit that sets the limits
  become: true
  when: gpu_settings_applies and gpu_settings_has_limits
  template:
    src: gpu-settings.service.j2
    dest: "{{ gpu_settings_unit }}"
    mode: "0644"

# Unlike `systemctl enable`, a link can be rolled back.
- name: Set the limits at each boot
  become: true
  when: gpu_settings_applies and gpu_settings_has_limits
  file:
    src: "{{ gpu_settings_unit }}"
    path: "{{ gpu_settings_unit_at_boot }}"
    state: link

- name: Leave the cards their own limits from the next boot on
  become: true
  when: not (gpu_settings_applies and gpu_settings_has_limits)
  loop: ["{{ gpu_settings_unit_at_boot }}", "{{ gpu_settings_unit }}"]
  file:
    path: "{{ item }}"
    state: absent

- name: Set the modules' options
  become: true
  when: gpu_settings_applies
  module_options:
    options: "{{ provision.gpu_settings.module_options }}"
    mode: "0644"
  notify: Reboot to load the modules with their new options

# The modules may be loaded from the initramfs, which has its own copy of the options.
- name: Rebuild the initramfs
  become: true
  when: gpu_settings_applies
  initramfs:
    newer_than: /etc/modprobe.d/zz-provision-gpu.conf
    kernel: "{{ provision.kernel.next }}"

- name: GPU settings
  when: gpu_settings_applies and gpu_settings_has_limits
  check:
    script: limits_check.py
    argv: "{{ [provision.gpu_settings.compute_mode or ''] + provision.gpu_settings.limit_words }}"
