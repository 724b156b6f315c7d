- name: Make its folder of logs
  file: {path: "{{ service_home }}/logs", state: directory, mode: "0755"}
- name: Say how they rotate
  copy: {dest: "/opt/lab/etc/{{ service }}.rotate", content: "weekly\nrotate 4\n", mode: "0644"}
- name: Read that back
  slurp: {src: "/opt/lab/etc/{{ service }}.rotate"}
  register: rotation
- name: Record it
  lineinfile:
    path: /opt/lab/etc/rotations
    regexp: "^{{ service }} "
    line: "{{ service }} {{ (rotation.content | b64decode).split()[0] }}"
    create: true
    mode: "0644"
