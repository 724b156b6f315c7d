- name: A key from the web
  apt_key: {url: "https://files.test/one/key.asc"}
- name: A repository with that key, in a file that is named after it
  apt_repository: {repo: "deb https://files.test/one   ./"}
  register: first_repository
- name: A key by its id, in a keyring of its own
  ansible.builtin.apt_key:
    id: "0x{{ fingerprints.two }}"
    url: https://files.test/two/key.gpg
    keyring: /usr/share/keyrings/two.gpg
  register: own_keyring
- apt_repository:
    repo: deb [signed-by=/usr/share/keyrings/two.gpg] https://files.test/two ./
    filename: second
    mode: "0640"
- name: A repository that brings its key
  deb822_repository:
    name: The third_one
    uris: https://files.test/three
    suites: ./
    architectures: [amd64]
    check_valid_until: false
    signed_by: https://files.test/three/key.asc
  register: third_repository
- name: A repository with its key inside
  deb822_repository:
    name: inline
    types: [deb, deb-src]
    uris: [https://files.test/inline]
    suites: stable
    components: [main, extra]
    enabled: false
    signed_by: "{{ armoured.four }}"
- apt_key: {data: "{{ armoured.four }}"}
- apt_key: {id: "{{ fingerprints.five }}", state: absent}
- apt_repository: {repo: "deb [trusted=yes] https://files.test/gone ./", state: absent}
- deb822_repository: {name: retired, state: absent}

- name: Packages from all three, by pattern and by lowest version
  package:
    name: ["libdemo*", "from-two>=1.10~rc1", from-three]
    update_cache: true
- apt: {name: [], state: present}
- name: Only the one that is installed is upgraded, and its edited file is replaced
  apt: {name: [configured, unwanted], state: latest, only_upgrade: true, dpkg_options: force-confnew}
- name: A package that asks whether it may start its service
  apt: {name: daemon, policy_rc_d: 101}
- apt: {autoclean: true}
- package_facts: {manager: auto}
  register: package_list
