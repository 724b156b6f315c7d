"""One module for each command, named after it, with a `run` function that returns the exit status.

A module is imported only when its command runs, since imports take most of a converged run's time.
"""
