- name: Make its home
  file: {path: "{{ service_home }}", state: directory, group: labusers, mode: "0750"}
- name: Write its settings
  template: {src: service.conf.j2, dest: "/opt/lab/etc/{{ service }}.conf", mode: "0644"}
  register: settings
  notify: Reload the services
- name: Drop its cache after a change
  file: {path: "{{ service_home }}/cache", state: absent}
  when: settings is changed
- name: Look for its old settings
  stat: {path: "/etc/{{ service }}.conf"}
  register: old
- name: Move them aside
  command: mv /etc/{{ service }}.conf /etc/{{ service }}.conf.old
  when: old.stat.exists
- name: Install its script
  copy: {dest: "/opt/lab/bin/{{ service }}", content: "#!/bin/sh\necho {{ service }}\n", mode: "0755"}
  notify: Reload the services
- name: Link it
  file: {src: "/opt/lab/bin/{{ service }}", dest: "/usr/local/bin/lab-{{ service }}", state: link}
- name: List it
  lineinfile: {path: /opt/lab/etc/services, line: "{{ service }}", create: true, mode: "0644"}
- name: Set it up
  command: touch {{ service_home }}/ready
  args: {creates: "{{ service_home }}/ready"}
- include_tasks: logs.yml
