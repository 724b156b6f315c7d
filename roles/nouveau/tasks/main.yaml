- name: Blacklist nouveau
  become: true
  when: nouveau_disable
  copy:
    dest: "{{ nouveau_blacklist }}"
    content: |
      blacklist nouveau
      options nouveau modeset=0
    mode: "0644"

- name: Rebuild the initramfs
  become: true
  when: nouveau_disable
  initramfs:
    newer_than: "{{ nouveau_blacklist }}"
    kernel: "{{ provision.kernel.next }}"

- name: Have nouveau unloaded
  become: true
  when: nouveau_disable
  kernel_module:
    name: nouveau
    state: unloaded
    kernel: "{{ provision.kernel.next }}"
