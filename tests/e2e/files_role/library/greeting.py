"""A lab's own module, with a helper in module_utils."""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.greetings import greeting

arguments = {"path": {"required": True}, "password": {"no_log": False}}
module = AnsibleModule(argument_spec=arguments, supports_check_mode=True)
path = Path(module.params["path"])
before = path.read_text() if path.exists() else ""
text = greeting()
if before != text and not module.check_mode:
    path.write_text(text)
diff = {"before": before, "after": text, "before_header": str(path)}
module.exit_json(changed=before != text, text=text, diff=diff, ansible_facts={"twin_fact": len(text)})
