#!/bin/sh
# Stand-in for @FILE@: the real installer's rules, around real conda from conda-forge.
set -eu

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

case "$0" in
*.sh) ;;
*) fail 'Please run using "bash"/"dash"/"sh"/"zsh", but not "." or "source".' ;;
esac

prefix="${HOME:-/opt}/$(echo @PRODUCT@ | tr '[:upper:]' '[:lower:]')" batch=no overwrite=no
while getopts bfkp:su option; do
    case $option in
    b) batch=yes ;;
    f | u) overwrite=yes ;;
    p) prefix=$OPTARG ;;
    k | s) ;;
    *) fail "ERROR: did not recognize the option, please try -h" ;;
    esac
done

glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
if dpkg --compare-versions "$glibc" lt @GLIBC@; then
    fail "Installer requires GLIBC >=@GLIBC@, but system has $glibc."
fi
[ $batch = yes ] || fail "The license agreement wasn't approved, aborting installation."
case "$prefix" in
*" "*) fail "ERROR: Cannot install into directories with spaces" ;;
esac
if [ $overwrite = no ] && [ -e "$prefix" ]; then
    fail "ERROR: File or directory already exists: '$prefix'" \
        "If you want to update an existing installation, use the -u option."
fi
mkdir -p "$prefix" || fail "ERROR: Could not create directory: '$prefix'"
prefix=$(cd "$prefix" && pwd)

echo "PREFIX=$prefix"
echo "Unpacking payload ..."
last_line=$(grep -a -n -m 1 '^# The payload follows' "$0" | cut -d: -f1)
tail -n +$((last_line + 1)) "$0" | tar -x --zstd --no-same-owner --no-same-permissions -C "$prefix"
"$prefix/bin/python" -I "$prefix/relocate.py" "$prefix"
printf 'channels:\n  - %s\n' @CHANNEL@ >"$prefix/.condarc"
echo '{"name": "@PRODUCT@", "version": "@VERSION@", "platform": "linux-64"}' >"$prefix/.installer.info"
mkdir -p "$prefix/envs" "$prefix/pkgs" "$HOME/.conda"
touch "$prefix/conda-meta/history" "$prefix/pkgs/urls.txt"
echo "$prefix" >>"$HOME/.conda/environments.txt"
echo "installation finished."
exit 0
# The payload follows.
