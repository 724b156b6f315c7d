# Results, as both tools give them. Each value is written to a file, which the test compares.
- shell: printf 'one\ntwo\n\n'; echo warning >&2; exit 3
  register: noisy
  failed_when: noisy.rc != 3
  changed_when: "'three' in noisy.stdout"
- shell: echo "$PWD $WORD $(id -un) $(cat)"
  args: {chdir: /srv, stdin: given}
  environment: {WORD: probed}
  become_user: guest
  register: probe
  changed_when: false
  check_mode: false
- command: "false"
  args: {creates: /etc/passwd}
  register: guarded
- command: "false"
  when: noisy is changed
  register: skipped
- command: echo {{ item }}
  loop: [a, b, c]
  when: item != 'b'
  register: looped
  changed_when: false
- when: noisy is not failed
  block:
    - set_fact:
        said: "{{ said | default([]) + [item.stdout] }}"
      loop: "{{ looped.results }}"
      when: item is not skipped
    - copy: {content: "{{ item.1 | to_json }}\n", dest: "{{ base }}/text-result-{{ item.0 }}"}
      loop:
        - [noisy, "{{ [noisy.rc, noisy.stdout, noisy.stdout_lines, noisy.stderr_lines, noisy.changed, noisy.failed] }}"]
        - [probe, "{{ [probe.stdout, probe.cmd, probe is changed, probe is succeeded, probe.skipped is defined] }}"]
        - [guarded, "{{ [guarded.rc, guarded.stdout, guarded.changed, guarded is skipped, guarded.cmd] }}"]
        - [skipped, "{{ [skipped is skipped, skipped.changed, skipped.rc | default('none'), skipped.skip_reason] }}"]
        - [looped, "{{ [said, looped.changed, looped is skipped, looped.results | map(attribute='item')] }}"]
