#!/usr/bin/python3 -E
"""Stand-in lsmod."""

import os

print("Module                  Size  Used by")
for name in sorted(os.listdir("/sys/module")):
    print("{:<20}{:>8}  0".format(name, 2433024))
