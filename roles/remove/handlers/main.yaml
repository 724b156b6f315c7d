- name: Take cuDNN out of the loader's cache
  become: true
  command: ldconfig
