- git: {repo: /srv/upstream, dest: "{{ base }}/git/tag", version: v1, umask: "027"}
  register: tagged
- git: {repo: /srv/upstream, dest: "{{ base }}/git/shallow", version: topic, depth: 1}
- git: {repo: /srv/upstream, dest: "{{ base }}/git/behind"}
  register: moved
- pip:
    requirements: needs.txt
    chdir: "{{ base }}"
    virtualenv: /opt/twin
    virtualenv_command: python3 -m venv
    virtualenv_site_packages: true
    umask: "0027"
- copy: {content: "{{ [tagged.after, moved.after] | to_json }}\n", dest: "{{ base }}/result-software"}
