- name: Install tree
  apt: {name: tree, update_cache: true, cache_valid_time: 3600}

- name: Install hello
  apt: {name: hello}

- name: Make /opt/lab
  file: {path: /opt/lab, state: directory, mode: "0755"}

- name: Make /opt/lab/bin
  file: {path: /opt/lab/bin, state: directory, mode: "0755"}

- name: Make /opt/lab/etc
  file: {path: /opt/lab/etc, state: directory, mode: "0755"}

- name: Make /opt/lab/data
  file: {path: /opt/lab/data, state: directory, mode: "0755"}

- name: Copy start
  copy: {src: tool.sh, dest: /opt/lab/bin/start, mode: "0755"}

- name: Copy stop
  copy: {src: tool.sh, dest: /opt/lab/bin/stop, mode: "0755"}

- name: Copy status
  copy: {src: tool.sh, dest: /opt/lab/bin/status, mode: "0755"}

- name: Copy backup
  copy: {src: tool.sh, dest: /opt/lab/bin/backup, mode: "0755"}

- name: Copy report
  copy: {src: tool.sh, dest: /opt/lab/bin/report, mode: "0755"}

- name: Write web.conf
  template: {src: site.conf.j2, dest: /opt/lab/etc/web.conf, mode: "0644"}

- name: Write queue.conf
  template: {src: site.conf.j2, dest: /opt/lab/etc/queue.conf, mode: "0644"}

- name: Write store.conf
  template: {src: site.conf.j2, dest: /opt/lab/etc/store.conf, mode: "0644"}

- name: Write mail.conf
  template: {src: site.conf.j2, dest: /opt/lab/etc/mail.conf, mode: "0644"}

- name: Write audit.conf
  template: {src: site.conf.j2, dest: /opt/lab/etc/audit.conf, mode: "0644"}

- name: Link lab-start
  file: {src: /opt/lab/bin/start, path: /usr/local/bin/lab-start, state: link}

- name: Link lab-stop
  file: {src: /opt/lab/bin/stop, path: /usr/local/bin/lab-stop, state: link}

- name: Link lab-status
  file: {src: /opt/lab/bin/status, path: /usr/local/bin/lab-status, state: link}

- name: Link lab-backup
  file: {src: /opt/lab/bin/backup, path: /usr/local/bin/lab-backup, state: link}

- name: Export LAB in /etc/bash.bashrc
  blockinfile: {path: /etc/bash.bashrc, block: export LAB=/opt/lab}

- name: Export LAB in /etc/profile
  blockinfile: {path: /etc/profile, block: export LAB=/opt/lab}

- name: Export LAB in /etc/skel/.bashrc
  blockinfile: {path: /etc/skel/.bashrc, block: export LAB=/opt/lab}

- name: Export LAB in /etc/skel/.profile
  blockinfile: {path: /etc/skel/.profile, block: export LAB=/opt/lab}
