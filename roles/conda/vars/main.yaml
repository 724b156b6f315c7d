conda_users: "{{ provision.users if provision.conda.managed else [] }}"
