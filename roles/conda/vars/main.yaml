conda_users: "{{ provision.users if provision.conda.managed else [] }}"
conda_mirror_cloud: "{{ provision.mirror.conda }}/cloud"
