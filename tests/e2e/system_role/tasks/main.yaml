- import_tasks: packages.yaml
- import_tasks: accounts.yaml
- import_tasks: services.yaml
- import_tasks: kernel.yaml

- name: Write down what the tasks have returned
  template: {src: results.j2, dest: /srv/results}
