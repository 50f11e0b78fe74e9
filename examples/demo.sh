#!/bin/sh
# Makes a scratch clone and server around the example plan, and shows what the hooks let through. Run by `make demo`.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck disable=SC2046
unset DWP_DIR $(git rev-parse --local-env-vars)
export HOME="$scratch" XDG_CONFIG_HOME="$scratch" GIT_CONFIG_GLOBAL="$scratch/.gitconfig" GIT_CONFIG_NOSYSTEM=1
git config --global user.name Demo
git config --global user.email demo@example.com
git config --global init.defaultBranch main

title() { printf '\n== %s\n' "$1"; }
passes() { echo "\$ $*" && "$@" 2>&1; }
is_stopped() {
    if passes "$@"; then
        echo "That should have been stopped." >&2
        exit 1
    fi
}
plan=.dwp/plans/PLAN_001_gift_cards
forge() { tail -n 1 $plan/journal.ndjson | sed 's/"seq":8/"seq":9/; s/"state":"failed"/"state":"completed"/' >"$scratch/line"; }
append() { echo "\$ cat line >> $plan/journal.ndjson" && cat "$scratch/line" >>$plan/journal.ndjson; }

git init -q --bare "$scratch/server.git"
git init -q "$scratch/shop"
cd "$scratch/shop"
git remote add origin ../server.git
delegation-audit install >/dev/null
delegation-audit install --server ../server.git >/dev/null
mkdir -p .dwp/plans
cp -R "$examples/PLAN_001_gift_cards" .dwp/plans/
printf '.dwp/*\n!.dwp/config.json\n' >.gitignore
echo 'GIFT_CARDS = True' >settings.py
git add .

title "Git ignores the plan, as DWP advises. An honest commit checkpoints it, and the push lands."
passes delegation-audit status
passes git commit -qm "Take gift cards"
passes git push -q origin main
passes delegation-audit publish

title "An agent appends an event by hand, to turn d2's failure into a success. The next commit is stopped."
forge
append
echo 'LIMIT = 500' >>settings.py
is_stopped git commit -qam "Limit gift cards"

title "The agent follows the hint. Nothing is deleted."
passes delegation-audit repair PLAN_001_gift_cards
passes git commit -qam "Limit gift cards"

title "A team that tracks its plans. The agent skips the local hooks, and the server stops it."
git add -f .dwp
passes git commit -qm "Track the plan"
passes git push -q origin main
append
is_stopped git commit -qam "Finish d2"
passes git commit -qam "Finish d2" --no-verify
is_stopped git push -q --no-verify origin main

title "The honest work landed, and the forgery did not."
passes git --no-pager --git-dir=../server.git log --format=%s main

. "$examples/demo-protected.sh"
