# provision has none of these modules.
- assemble: {src: "{{ base }}/original/sub", dest: "{{ base }}/assembled"}
  when: every_run | bool
- known_hosts:
    path: "{{ base }}/known_hosts"
    name: files.test
    key: files.test ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl
- community.general.filesize: {path: "{{ base }}/sized", size: 3kB}
- greeting: {path: /home/guest/twin-greeting, password: hunter2-unseen}
  become_user: guest
  environment: {WORD: hello}
  register: greeted
- copy: {content: "{{ [greeted.text, twin_fact] | to_json }}\n", dest: "{{ base }}/result-foreign"}
