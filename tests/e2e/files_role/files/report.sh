#!/bin/bash -e
[[ $1 == /tmp/twin-*.d ]]
echo "$(basename "$0") $2 $(stat -c '%a %U %F' "$1")"
