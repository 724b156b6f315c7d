#!/bin/sh
# Stand-in make.
[ "${1-}" = --version ] && exec echo "GNU Make 4.3"
echo "make: *** this stand-in cannot build.  Stop." >&2
exit 2
