# Installs apt packages, and lets none of them bring a driver or remove anything.

- name: Install the packages
  become: true
  when: provision.packages.apt | length > 0
  apt:
    name: "{{ provision.packages.apt }}"
    protect: [cuda-drivers*, libcuda1-*, libnvidia-compute*, nvidia-dkms*, nvidia-driver*, nvidia-kernel*]
    may_remove: []
