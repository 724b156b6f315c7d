- tempfile: {state: directory, prefix: twin-, suffix: .d}
  register: scratch
- script: report.sh {{ scratch.path }} "two words" > {{ base }}/result-script
- file: {path: "{{ scratch.path }}", state: absent}
- raw: echo {a,b} | wc -l
  register: bare
- shell: pwd; cat; echo
  args: {stdin: "no newline", stdin_add_newline: false, strip_empty_ends: false}
  register: where
- in_shell: {word: it's}
  register: shell_module
- pip: {name: "{{ base }}/package", editable: true, virtualenv: /opt/twin, extra_args: --no-build-isolation --no-deps}
- copy: {content: "{{ [bare.stdout | trim, where.stdout, shell_module.word] | to_json }}\n", dest: "{{ base }}/result-run"}
