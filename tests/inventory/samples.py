"""Inventories that several tests share."""

# The start of an inventory. The next line, which is line 5, is a variable of the group `all`.
HEAD = "all:\n  hosts:\n    box:\n  vars:\n"
VAULT = "!vault |\n      $ANSIBLE_VAULT;1.1;AES256\n      6162"

YAML = """
all:
  vars: {level: all, ratio: 1.50, mode: 0644, answer: yes, nothing: ~, text: "{{ level }}-x"}
  hosts:
    lonely:
    "db.example.test:2222":
    10.0.0.[1:3]:
  children:
    gpus:
      vars: &shared {level: gpus, tools: [a, b]}
      children:
        new:
          hosts:
            node[08:11]: {rack: 2}
            row-[a:c]:
          vars: {<<: *shared, level: new}
        empty:
    zeta:
      hosts: {node08: {own: 1}, "step[0:9:3]": }
      vars: {level: zeta, ansible_group_priority: 0}
    alpha:
      hosts: {step3: }
      vars: {level: alpha}
"""
INI = """
; a comment
loose ansible_host=10.0.0.9 note="two words" number=7 real=1.5 flag=True word=yes  # trailing
[web]
www[01:03].example.test:8022 list="[1, 'b']" padded=007
[db]
db-[a:b]
www01.example.test role=both
[site:children]
web
db
[site:vars]
level = site
quoted = "in quotes"
count=3
mapping={'a': 1}
[web:vars]
level=web
[all:vars]
everyone=1
"""


def write_variables(project, *lines):
    """Write an inventory with the host `box` and these lines of variables, from line 5 on."""
    text = HEAD + "".join(f"    {line}\n" for line in lines)
    project.write("inventory.yaml", text.encode())
