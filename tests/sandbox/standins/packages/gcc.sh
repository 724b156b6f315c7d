#!/bin/sh
# Stand-in gcc and g++: they know their version, and compile nothing.
version=@VERSION@
case "${1-}" in
-dumpfullversion) echo $version ;;
-dumpversion) if [ ${version%%.*} -ge 7 ]; then echo ${version%%.*}; else echo $version; fi ;;
-dumpmachine) echo x86_64-linux-gnu ;;
--version) echo "${0##*/} (Ubuntu @PACKAGE_VERSION@) $version" ;;
-v) echo "gcc version $version (Ubuntu @PACKAGE_VERSION@)" >&2 ;;
*)
    echo "${0##*/}: fatal error: this stand-in cannot compile" >&2
    exit 1
    ;;
esac
