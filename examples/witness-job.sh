#!/bin/sh
# Witnesses a branch of a plain git server, in two jobs. The first runs the branch's code, in a sandbox for which it
# needs bubblewrap. Run them as different users, so that only the second can read the key or push.
#
#   witness-job.sh run  URL BRANCH STATEMENT [options of `witness run`]
#   witness-job.sh sign URL BRANCH STATEMENT KEY
#
# The branch is to land on the server's default branch. For another, add `--base origin/NAME`. The clone is removed
# afterwards, so the checks' logs go to the folder STATEMENT.logs, which holds only the last run's.
set -eu
job=$1 url=$2 branch=$3 statement=$4
shift 4
clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
absolute() {
    case $1 in
    /*) printf '%s\n' "$1" ;;
    *) printf '%s\n' "$PWD/$1" ;;
    esac
}
statement=$(absolute "$statement")
git clone --quiet -- "$url" "$clone"

case $job in
run)
    rm -rf "$statement.logs"
    cd "$clone"
    delegation-audit fetch
    delegation-audit witness run --base HEAD --rev "refs/remotes/origin/$branch" \
        --output "$statement" --logs "$statement.logs" "$@"
    ;;
sign)
    git -C "$clone" config delegationAudit.witnessKey "$(absolute "$1")"
    cd "$clone"
    delegation-audit fetch
    delegation-audit witness sign "$statement" --rev "refs/remotes/origin/$branch"
    delegation-audit publish
    ;;
*)
    echo "The first argument is run or sign." >&2
    exit 2
    ;;
esac
