#!/bin/sh
# Installed by delegation-audit. `delegation-audit uninstall` removes it, and puts back any hook that it kept.
python=/opt/delegation-audit/bin/python3
hook=pre-commit
PATH=$PATH:/usr/bin:/usr/bin:/bin
export PATH

case $0 in
*/*) kept=${0%/*}/$hook.before-delegation-audit ;;
*) kept=./$hook.before-delegation-audit ;;
esac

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

if [ -x "$kept" ]; then
    if [ -n "$input" ]; then
        printf %s "$input" | /bin/sh -c "kept=\$1; shift; . \"\$kept\"" "$0" "$kept" "$@" || exit
    else
        /bin/sh -c "kept=\$1; shift; . \"\$kept\"" "$0" "$kept" "$@" || exit
    fi
fi

if [ ! -x "$python" ]; then
    echo "delegation-audit: $python is gone, so nothing was checked: run 'delegation-audit install' again" >&2
    exit 2
fi
# -P keeps the repository's own files off Python's module path.
printf %s "$input" | "$python" -P -m delegation_audit.hooks "$hook" "$@"
