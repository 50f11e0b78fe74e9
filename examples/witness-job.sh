#!/bin/sh
# Witnesses a branch of a plain git server, in two jobs. The first runs the branch's code, in a sandbox for which it
# needs bubblewrap. Run them as different users, so that only the second can read the key or push.
#
#   witness-job.sh run  URL BRANCH STATEMENT [options of `witness run`]
#   witness-job.sh sign URL BRANCH STATEMENT KEY
#
# The policy, with its `setup`, is that of the server's default branch. The clone is removed afterwards, so give `--logs` a
# folder outside it to keep the checks' logs.
set -eu
job=$1 url=$2 branch=$3 statement=$4
shift 4
clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
statement=$(realpath "$statement")
git clone --quiet -- "$url" "$clone"

case $job in
run)
    cd "$clone"
    delegation-audit fetch
    delegation-audit witness run --base HEAD --rev "refs/remotes/origin/$branch" --output "$statement" "$@"
    ;;
sign)
    git -C "$clone" config delegationAudit.witnessKey "$(realpath "$1")"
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
