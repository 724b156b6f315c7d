# A lab's playbook as people write them. A converged run goes through about 100 tasks.
- hosts: all
  become: true
  vars:
    services: [metrics, backup, scratch, quota, reports, mirror]
  pre_tasks:
    - name: Check the system
      assert:
        that: ansible_os_family == "Debian"
  roles:
    - base
  tasks:
    - name: Set up each service
      include_role:
        name: service
      loop: "{{ services }}"
      loop_control:
        loop_var: service
  post_tasks:
    - name: Read the kernel's version
      command: uname -r
      register: kernel
      changed_when: false
    - name: Note it
      copy:
        dest: /opt/lab/kernel
        content: "{{ kernel.stdout }}\n"
        mode: "0644"
