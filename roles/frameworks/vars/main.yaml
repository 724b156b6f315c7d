frameworks_with_library_path: "{{ provision.envs | selectattr('library_path') | list }}"
frameworks_without_library_path: "{{ provision.envs | rejectattr('library_path') | list }}"
