verify_compilers: "{{ provision.toolkits | selectattr('has_nvcc') | list }}"
verify_default_release: "release {{ provision.toolkits[0].version | regex_escape }},"
