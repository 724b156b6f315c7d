frameworks_envs_with_pip: "{{ provision.envs | selectattr('uses_pip') | list }}"
frameworks_envs_with_git: "{{ provision.envs | selectattr('uses_git') | list }}"
frameworks_envs_with_repo: "{{ provision.envs | selectattr('repo') | list }}"
frameworks_envs_with_day: "{{ provision.envs | selectattr('as_of') | list }}"

# An env has hooks if it needs LD_LIBRARY_PATH, or if it has variables.
frameworks_with_hooks: "{{ provision.envs | selectattr('has_hooks') | list }}"
frameworks_without_hooks: "{{ provision.envs | rejectattr('has_hooks') | list }}"
