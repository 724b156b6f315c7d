# The accounts whose conda this role installs and configures.
conda_users: "{{ provision.users | selectattr('conda') | list if provision.conda.managed else [] }}"
conda_users_outside_home: "{{ conda_users | selectattr('conda_needs_folder') | list }}"

# With `conda: unmanaged`, the accounts that have a conda of their own.
conda_unmanaged_users: "{{ [] if provision.conda.managed else provision.users | selectattr('conda') | list }}"

conda_script_for_all: "{{ provision.conda.for_all.prefix }}/etc/profile.d/conda.sh"
conda_venvs: "{{ provision.envs | selectattr('is_venv') | list }}"
