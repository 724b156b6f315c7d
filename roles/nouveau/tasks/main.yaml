# Keeps the kernel's own drivers for NVIDIA cards, nouveau and Nova, from loading, so that NVIDIA's can take the card.

- name: Blacklist nouveau and its successor, Nova
  become: true
  when: nouveau_disable
  copy:
    dest: "{{ nouveau_blacklist }}"
    content: |
      blacklist nouveau
      options nouveau modeset=0
      blacklist nova_core
      blacklist nova_drm
      blacklist nova
    mode: "0644"

# The initramfs has its own copy of the blacklist, and would otherwise load nouveau early in the boot.
- name: Rebuild the initramfs
  become: true
  when: nouveau_disable
  initramfs:
    newer_than: "{{ nouveau_blacklist }}"
    kernel: "{{ provision.kernel.next }}"

- name: Unload {{ item }}
  become: true
  when: nouveau_disable
  loop: [nouveau, nova_core]
  kernel_module:
    name: "{{ item }}"
    state: unloaded
    kernel: "{{ provision.kernel.next }}"
