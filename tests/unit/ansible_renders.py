"""Renders cases with the real ansible-core. It is a program of its own: cases come as JSON, and so do the results."""

import json
import sys

from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar, trust_as_template


def render(templar, kind, source):
    if kind == "when":
        return templar.evaluate_conditional(trust_as_template(source))
    return templar.template(trust_as_template(source), escape_backslashes=kind == "value")


def main():
    init_plugin_loader()
    asked = json.load(sys.stdin)
    loader = DataLoader()
    loader.set_basedir(asked["folders"][0])
    variables = loader.load(trust_as_template(asked["variables"]))
    templar = Templar(loader, variables).copy_with_new_env(searchpath=asked["folders"])
    results = []
    for kind, source in asked["cases"]:
        try:
            results.append({"value": json.loads(json.dumps(render(templar, kind, source)))})
        except Exception as error:
            results.append({"error": str(error)[:200]})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
