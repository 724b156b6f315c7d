- stat: {path: "{{ base }}/{{ item }}"}
  loop: [original/run, original/link, missing]
  register: seen
- find: {paths: "{{ base }}/original,/nowhere", patterns: "r*,deep", recurse: true, size: 2, get_checksum: true}
  register: found
- find: {paths: "{{ base }}/original", file_type: any, hidden: true, excludes: '^r', use_regex: true}
  register: listed
- slurp: {src: "{{ base }}/original/run"}
  register: read
- fetch: {src: "{{ base }}/original/sub/deep", dest: "fetched-{{ ansible_host }}"}
- copy:
    dest: "{{ base }}/result-probes"
    content: |
      {% set varying = ['atime', 'mtime', 'ctime', 'inode', 'dev', 'version'] %}
      {% for entry in seen.results | map(attribute='stat') | list + found.files | sort(attribute='path') %}
      {{ entry | dict2items | rejectattr('key', 'in', varying) | sort(attribute='key') | items2dict | to_json }}
      {% endfor %}
      {{ [found.matched, found.skipped_paths | list, listed.files | map(attribute='path') | sort] | to_json }}
      {{ [read.content | b64decode, read.encoding, read.source] | to_json }}
