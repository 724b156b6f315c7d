"""Start an env's Jupyter kernel as Jupyter would, and check that it runs in the env, with the env's variables.

This runs in the env, which is not activated. Usage: kernel_check.py NAME PREFIX [VARIABLE...]
"""

import ast
import importlib
import os
import sys

START_SECONDS = 120
QUESTION = "(__import__('sys').prefix, list(__import__('os').environ))"


def main(name: str, prefix: str, *variables: str) -> None:
    start_new_kernel = importlib.import_module("jupyter_client.manager").start_new_kernel
    manager, client = start_new_kernel(startup_timeout=START_SECONDS, kernel_name=name)
    try:
        reply = client.execute("", user_expressions={"answer": QUESTION}, reply=True, timeout=START_SECONDS)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    its_prefix, its_variables = ast.literal_eval(reply["content"]["user_expressions"]["answer"]["data"]["text/plain"])
    set_by_activation = "VIRTUAL_ENV" if os.path.exists(os.path.join(prefix, "pyvenv.cfg")) else "CONDA_PREFIX"
    lacking = [variable for variable in (set_by_activation,) + variables if variable not in its_variables]
    if os.path.realpath(its_prefix) != os.path.realpath(prefix):
        print("failed: the kernel {} runs in {}".format(name, its_prefix))
    elif lacking:
        print("failed: the kernel {} starts without {}".format(name, ", ".join(lacking)))
    else:
        print("ok: its Jupyter kernel starts, with the env's variables")


if __name__ == "__main__":
    main(*sys.argv[1:])
