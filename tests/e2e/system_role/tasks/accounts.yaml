- group: {name: research, gid: 4000}
  register: new_group
- group: {name: robots, system: true}
- group: {name: disbanded, state: absent}
- name: A person
  user:
    name: ann
    uid: 4001
    group: research
    groups: [robots, "4"]
    comment: Ann Example
    shell: /bin/bash
    password: "{{ password }}"
    password_expire_max: 90
    expires: 4102444800
    generate_ssh_key: true
    ssh_key_type: ed25519
  register: ann
- name: An account for a service
  user: {name: robot, system: true, group: "4000", create_home: false, shell: /usr/sbin/nologin, password: "*"}
- name: An account that is there keeps its password
  user: {name: guest, groups: research, append: true, password: "{{ password }}", update_password: on_create}
  register: guest
- user: {name: mover, home: /srv/mover, move_home: true, password: "{{ password }}", password_lock: true}
- user: {name: leaver, state: absent, remove: true}
  register: leaver

- ansible.posix.authorized_key:
    user: ann
    key: "{{ ssh_keys[0] }}"
    key_options: 'no-pty,from="192.0.2.1"'
    comment: laptop
  register: anns_key
- authorized_key: {user: guest, key: "https://files.test/guest.keys", exclusive: true}
- authorized_key: {user: ann, key: "{{ ssh_keys[1] }}", path: /srv/keys/ann}
- authorized_key: {user: robot, key: "{{ ssh_keys[1] }}", path: /srv/robot.keys, manage_dir: false}
- getent: {database: passwd, key: ann}
  register: entry
- getent: {database: group, key: nobody-has-this, fail_key: false}
  register: no_entry
