frameworks_with_hooks: "{{ provision.envs | selectattr('has_hooks') | list }}"
frameworks_without_hooks: "{{ provision.envs | rejectattr('has_hooks') | list }}"
