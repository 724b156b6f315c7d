- name: Install with apt
  apt:
    name: "{{ base_packages }}"
    update_cache: true
    cache_valid_time: 86400
