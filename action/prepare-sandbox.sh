#!/bin/sh
# Lets one of GitHub's own runners make a sandbox. The machine is thrown away after the job, so its settings are ours to change.
# A step that fails here fails nothing: the policy may ask for no sandbox, and otherwise `witness run` names the cause.
if ! command -v bwrap >/dev/null; then
    sudo apt-get update -qq
    sudo apt-get install -y -qq --no-install-recommends bubblewrap || echo "::warning::bubblewrap could not be installed."
fi

# Since 24.04, Ubuntu refuses user namespaces to a program that has no AppArmor profile.
setting=kernel.apparmor_restrict_unprivileged_userns
if ! bwrap --unshare-all --ro-bind / / true 2>/dev/null && [ "$(sysctl -n $setting 2>/dev/null)" = 1 ]; then
    sudo sysctl -w $setting=0 || echo "::warning::User namespaces could not be allowed."
fi
