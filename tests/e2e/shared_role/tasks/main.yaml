# Every task that provision shares with Ansible, but for `reboot`. The test adds `become: true` by variable.
- assert: {that: ["people | length == 2", "base is match('/srv')"]}
- apt: {name: [tree, cron, hello], update_cache: true}
- ansible.builtin.apt: name=hello state=absent purge=yes
  when: ansible_facts.distribution == "Ubuntu"
- file: {path: "{{ base }}/a/b", state: directory, mode: "2775", group: guest}
- file: {path: "{{ base }}/{{ item }}", state: directory}
  loop: [tar, zip, stripped]
- copy: {src: run.sh, dest: "{{ base }}/", mode: preserve}
- copy: {src: run.sh, dest: "{{ base }}/plain.sh"}
- copy: {src: run.sh, dest: "{{ base }}/new/folder/", mode: "u=rwx,g=rx,o="}
- copy: {src: tree, dest: "{{ base }}/whole", owner: guest, mode: 0640, directory_mode: "0750"}
- copy: {src: tree/, dest: "{{ base }}/contents"}
- copy: {content: "{{ people[0] }}", dest: "{{ base }}/person.json"}
- copy: {content: "{{ item.1 }}", dest: "{{ base }}/text-{{ item.0 }}"}
  loop:
    - [groups, '{{ "a.b" | regex_replace("(\w)\.(\w)", "\2\1") }} {{ "\n" }}']
    - [number, "{{ people | length }}\n"]
    - [yaml, "{{ people | to_nice_yaml }}\n"]
    - [block, "{% if true %}x{% endif %}\n\n"]
    - [list, "{{ people | map(attribute='admin') }}"]
    - [empty, "{{ '' }}"]
- copy: {content: other, dest: "{{ base }}/existing", force: false}
- copy: {src: /etc/skel/.profile, dest: "{{ base }}/profile", remote_src: true, validate: "sh -n %s"}
- template: {src: page.j2, dest: "{{ base }}/page", mode: "0600", owner: guest, group: "{{ omit }}"}
  notify: Note a change
- copy: {content: "replaced\n", dest: "{{ base }}/keeps-attributes"}
  notify: [Note a change]
- file: {src: a/b, path: "{{ base }}/link", state: link}
- file: {src: "{{ base }}/page", path: "{{ base }}/hard", state: hard}
- file: {path: "{{ base }}/touched", state: touch, mode: a+x}
- file: {path: "{{ base }}/old", state: absent}
- file: {path: "{{ base }}/recursed", state: directory, recurse: true, owner: guest, mode: "go-rwx"}
- lineinfile: {path: "{{ base }}/config", regexp: "^port", line: port = 2}
- lineinfile: {path: "{{ base }}/config", line: after, insertafter: "^\\[b\\]"}
- lineinfile: {path: "{{ base }}/config", line: before, insertbefore: "^\\[", firstmatch: true}
- lineinfile: {path: "{{ base }}/config", regexp: "^(name) = \\w+", line: "\\1 = new", backrefs: true}
- lineinfile: {path: "{{ base }}/config", search_string: "[drop]", state: absent}
- lineinfile: {path: "{{ base }}/config-link", line: last}
- lineinfile: {path: "{{ base }}/made/by/line", line: only, create: true, mode: "0640"}
- blockinfile: {path: "{{ base }}/config", block: "one\ntwo\n", insertafter: "^after"}
- blockinfile: {path: "{{ base }}/config", block: top, insertbefore: BOF, marker: "; {mark} top"}
- blockinfile: {path: "{{ base }}/blocks", marker: "# {mark} old", state: absent}
- blockinfile: {path: "{{ base }}/blocks", marker: "# {mark} kept", block: new}
- get_url: {url: "https://files.test/data.bin", dest: "{{ base }}/a", checksum: "sha256:{{ digest }}", mode: "0444"}
- get_url: {url: "https://files.test/data.bin", dest: "{{ base }}/listed", checksum: "sha256:https://files.test/sums"}
- unarchive: {src: bundle.tar.gz, dest: "{{ base }}/tar"}
- unarchive: {src: bundle.tar.gz, dest: "{{ base }}/stripped", extra_opts: [--strip-components=1], owner: guest}
- unarchive: {src: "https://files.test/bundle.zip", remote_src: true, dest: "{{ base }}/zip", creates: "{{ base }}/zip/top"}
- command: cp plain.sh "copied once" chdir={{ base }} creates="copied once"
- command: {argv: [rm, "{{ base }}/doomed"], removes: "{{ base }}/doomed"}
- shell: echo "$WORD $(id -un) $HOME" > ~/who
  args: {creates: /home/guest/who}
  become_user: guest
  environment: {WORD: hello}
- pip: {name: six, version: 1.16.0, virtualenv: /opt/parity, virtualenv_command: python3 -m venv}
- service: {name: cron, state: stopped, enabled: false}
- import_tasks: results.yaml
