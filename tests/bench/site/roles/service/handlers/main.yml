- name: Reload the services
  file: {path: /run/lab-reloaded, state: touch}
