#!/bin/sh
# Installed by delegation-audit. `delegation-audit uninstall` removes it, and puts back any hook that it kept.
python=@PYTHON@
hook=@HOOK@
PATH=$PATH:@TOOLS@
export PATH

if [ ! -x "$python" ]; then
    echo "delegation-audit: $python is gone, so nothing was checked: run 'delegation-audit install' again" >&2
    exit 2
fi

case $0 in
*/*) here=${0%/*} ;;
*) here=. ;;
esac
kept=$here/$hook.before-delegation-audit

# Another hook is a link to the one that was here, so it wants that one alone.
if [ -x "$kept" ] && [ "${0##*/}" != "$hook" ] && [ "$0" -ef "$here/$hook" ]; then
    exec "$python" -P -m delegation_audit.setup.kept "$kept" "${0##*/}" "$@"
fi

# Both hooks need the refs that git sends on standard input.
input=
case $hook in
pre-push | pre-receive)
    while IFS= read -r line || [ -n "$line" ]; do
        input="$input$line
"
    done
    ;;
esac

# -P keeps the repository's own files off Python's module path.
if [ -x "$kept" ]; then
    printf %s "$input" | "$python" -P -m delegation_audit.setup.kept "$kept" "$hook" "$@" || exit
fi
printf %s "$input" | "$python" -P -m delegation_audit.hooks "$hook" "$@"
