- copy: {src: "{{ base }}/original", dest: "{{ base }}/copied", remote_src: true, owner: guest, mode: "0751"}
- copy: {src: "{{ base }}/original/", dest: "{{ base }}/merged", remote_src: true}
- copy: {src: tree, dest: "{{ base }}", local_follow: false}
- copy: {src: secret, dest: "{{ base }}/secret", mode: "0600", setype: etc_t}
  register: copied
- copy: {content: "relative\n", dest: twin-relative}
- template:
    src: angles.j2
    dest: "{{ base }}/angles"
    variable_start_string: "<<"
    variable_end_string: ">>"
    lstrip_blocks: true
    newline_sequence: "\r\n"
    output_encoding: latin-1
- file: {path: "{{ base }}/stamp", state: touch, modification_time: preserve, access_time: preserve, mode: "0600"}
- file: {path: "{{ base }}/unpacked", state: directory}
  register: folder
- get_url: {url: "https://files.test/twin.tar", dest: "{{ base }}", url_username: me, url_password: sesame-42}
  register: download
- get_url: {url: "https://files.test/twin.tar", dest: "{{ base }}/unchecked.tar", validate_certs: false, mode: "0600"}
- unarchive:
    src: "{{ download.dest }}"
    dest: "{{ folder.path }}"
    copy: false
    extra_opts: [--strip-components, 1, --no-same-owner, "--exclude=*.o"]
    list_files: true
  register: unpacked
- copy:
    dest: "{{ base }}/result-files"
    content: |
      {{ [copied.dest, copied.checksum, copied.mode, copied.owner, copied.size, copied.state] | to_json }}
      {{ [folder.path, folder.state, folder.uid, download.dest, download.size, unpacked.dest, unpacked.files] | to_json }}
