"""Makes ansible-playbook print only the messages that start with `say`, and the hosts that failed."""

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "messages"

    def v2_runner_on_ok(self, result):
        message = str(result.result.get("msg", ""))
        if message.startswith("say "):
            print("SAID", result.host.name, message.removeprefix("say "))

    v2_runner_item_on_ok = v2_runner_on_ok

    def v2_playbook_on_stats(self, stats):
        for host in stats.failures:
            if stats.failures[host]:
                print("FAILED", host)
