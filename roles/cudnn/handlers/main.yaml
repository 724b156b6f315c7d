- name: Update the loader's cache
  become: true
  command: ldconfig
