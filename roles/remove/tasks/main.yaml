# Removes the parts that have `state: absent`. It is added to a host's roles when it is needed, after `let_go`.

- name: Remove the conda in {{ item.prefix }}
  become: true
  become_user: "{{ item.user }}"
  loop: "{{ provision.absent.condas }}"
  no_conda:
    prefix: "{{ item.prefix }}"

- name: Take the shared conda out of the login shells
  become: true
  when: provision.absent.condas | selectattr('user', 'eq', 'root') | list | length > 0
  file:
    path: /etc/profile.d/provision-conda.sh
    state: absent

- name: Remove the cuDNN in CUDA {{ item }}
  become: true
  loop: "{{ provision.absent.cudnn_toolkits }}"
  cudnn_archive:
    toolkit: /usr/local/cuda-{{ item }}
    state: absent
  notify: Take cuDNN out of the loader's cache

- name: Remove cuDNN's packages
  become: true
  when: provision.absent.cudnn
  apt:
    name: [libcudnn*, cudnn*]
    state: absent
    purge: true
    may_remove: [libcudnn*, cudnn*]

- name: Remove the driver
  when: provision.absent.driver
  become: true
  block:
    - name: Remove the runfile's driver
      no_runfile:

    - name: Remove the driver's packages
      when: provision.absent.driver_packages | length > 0
      apt:
        name: "{{ provision.absent.driver_packages }}"
        state: absent
        purge: true
        may_remove: "{{ provision.driver_patterns + remove_packages_that_need_a_driver }}"
        keep_outgoing: true

    - name: Let nouveau drive the display again
      file:
        path: /etc/modprobe.d/provision-blacklist-nouveau.conf
        state: absent

    # The initramfs has its own copy of the blacklist. A folder changes when a file is removed from it.
    - name: Rebuild the initramfs
      when: provision.absent.driver_packages | length > 0
      initramfs:
        newer_than: /etc/modprobe.d
        kernel: "{{ provision.kernel.next }}"

    - name: Unload the driver
      kernel_module:
        name: nvidia
        state: unloaded
        kernel: "{{ provision.kernel.next }}"
