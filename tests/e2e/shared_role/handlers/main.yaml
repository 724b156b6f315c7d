- name: Note a change
  become: true
  shell: echo handled >> {{ base }}/handled

- name: Never notified
  become: true
  command: touch {{ base }}/unexpected
