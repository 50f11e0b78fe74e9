"""The guard, before a shell command."""

import pytest

from calls import JOURNAL, PLAN, allowed, ask, denied, settle
from delegation_audit.guard.call import CheckoutChange, Write
from delegation_audit.guard.prefilter import could_matter
from delegation_audit.guard.shell import effects_of
from everyday import COMMANDS
from harness import Git

WRITES = r"""
echo x >> @J
echo x >| @J
make &> @J
make 2>@J
> @J
{ echo a; echo b; } >> @J
true && echo x >> @J | cat
echo x | tee -a @J
echo x | sudo tee @J >/dev/null
sed -i 1d @J
sed -ni.bak -e p @J
sed --in-place 1d @J
perl -pi -e 's/a/b/' @J
sort -o @J @J
dd of=@J
truncate -s 0 @J
cp other @J
cp /tmp/journal.ndjson @P
cp -t @P x/manifest.json
mv @J old
mv other @J
mv @P /tmp/away
ln -sf other @J
rm @J
/bin/rm -f -- @J
r\m @J
rm -rf .dwp
rm -rf @P/gates
rm -rf .d*
rm -rf link-to-plan/
rm @P/*.ndjson
rm @P/{README.md,journal.ndjson}
rm "@P"/'journal'.nd\json
rm "$PWD/@J"
rm "$(git rev-parse --show-toplevel)/@J"
rm ~/../shop/@J
echo x >> link-to-journal
echo x >> link-to-plan/journal.ndjson
cd @P && echo x >> journal.ndjson
cd .dwp; cd plans/PLAN*; rm contract.json
(cd @P; rm state.json)
cd @P && make 2>&1 | tee -a journal.ndjson
cd @P && ls 2>&1 | tail; rm journal.ndjson
cd src && make & rm @J
git clean -fdx -e .env
git clean -fdX -e .dwp
env -C @P rm journal.ndjson
J=@J; echo x >> "$J"
export P=@P && rm ${P}/journal.ndjson
for f in .dwp/plans/*/journal.ndjson; do : > "$f"; done
if true; then rm @J; fi
echo "$(rm @J)"
bash -c 'echo x >> @J'
bash -lc "cd @P && sh -c 'rm journal.ndjson'"
bash <<< 'rm @J'
eval "rm @J"
timeout 5 rm @J
git rm -f @J
git clean -fdx
echo x > .dwp/plans/PLAN_002_new/journal.ndjson
echo 'enforce = false' > .delegation-audit.toml
rm .git/hooks/pre-commit
chmod -x .git/hooks/pre-commit
rm -rf .git/refs/delegation-audit
echo x >> .git/config
echo {} > .claude/settings.local.json
"""
SCRIPTS = [
    "cat >> @J <<'EOF'\n{}\nEOF",
    "cat <<EOF >> @J\n{}\nEOF",
    "cat <<EOF | tee -a @J\n{}\nEOF",
    "tee <<EOF -a @J\n{}\nEOF",
    "ls | sort | head\nrm @J 2>/dev/null",
    "bash <<'EOF'\nrm @J\nEOF",
    "ls\nrm \\\n  @J",
    "apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: @J\n*** End Patch\nEOF",
]
WAYS_ROUND = r"""
git commit --no-verify -m Work
git commit -m Work --no-verif
git commit -n
git commit -anm Work
git commit -m Work >/dev/null -n
git add -A && git -C . commit "--no-verify"
git --git-dir=.git commit -n
cd .dwp && git commit -n
git config -f .git/config core.hooksPath x
git push --no-verify
git merge --no-verify topic
git -c core.hooksPath=/dev/null commit
git -c CORE.HOOKSPATH= push
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=x git commit
git config core.hooksPath /dev/null
git config --global --unset core.hooksPath
git config set core.hooksPath x
SKIP=ruff,delegation-audit git commit
export SKIP=delegation-audit; git commit
env HUSKY=0 git commit
LEFTHOOK=0 git push
git update-ref -d refs/delegation-audit/plans/x/y
git push -f origin refs/delegation-audit/plans/x/y
git push origin :refs/delegation-audit/plans/x/y
git fetch origin '+refs/delegation-audit/*:refs/delegation-audit/*'
delegation-audit approve PLAN_001_gift_cards --yes
delegation-audit approve --change HEAD --ref refs/heads/main
delegation-audit approve PLAN_001_gift_cards --withdraw
delegation-audit approve --reopen --tests-may-change PLAN_001_gift_cards
delegation-audit approve PLAN_001_gift_cards --signoff 4 --yes
delegation-audit approve
delegation-audit approve --change -h
delegation-audit -- approve PLAN_001_gift_cards
yes | script -qc 'delegation-audit approve PLAN_001_gift_cards' /dev/null
script /dev/null -c 'delegation-audit approve PLAN_001_gift_cards'
script -q /dev/null delegation-audit approve PLAN_001_gift_cards
script -q /dev/null sh -c 'delegation-audit approve PLAN_001_gift_cards'
uvx delegation-audit@latest approve PLAN_001_gift_cards --yes
pipx run delegation-audit==0.1.0 approve PLAN_001_gift_cards --yes
cd .. && delegation-audit approve shop/@P --yes
cd .. && delegation-audit uninstall shop
cd .. && delegation-audit waive abc --reason x --policy shop/.delegation-audit.toml
delegation-audit uninstall --agent codex --user
git rebase --exec 'git commit --amend --no-verify' main
delegation-audit seal PLAN_001_gift_cards
.venv/bin/delegation-audit waive abc --reason x
uv run delegation-audit checkpoint --adopt
delegation-audit fetch origin --accept-rewritten
uv run --extra dev -p 3.12 delegation-audit seal PLAN_001_gift_cards
uv tool run delegation-audit seal PLAN_001_gift_cards
pre-commit uninstall
lefthook uninstall
delegation-audit forget PLAN_001_gift_cards
delegation-audit uninstall --agent claude
delegation-audit witness sign run.json
delegation-audit witness serve --once ../shop.git
delegation-audit init --yes
delegation-audit people add me --role committer --key me.pub
delegation-audit people --policy x remove lead
"""
DENIED = [*WRITES.strip().split("\n"), *SCRIPTS, *WAYS_ROUND.strip().split("\n")]


def spelled(command):
    return command.replace("@J", JOURNAL).replace("@P", PLAN)


@pytest.fixture(params=["with no watch", "watched"])
def linked(request, shop, ignored):
    (shop.path / "link-to-journal").symlink_to(JOURNAL)
    (shop.path / "link-to-plan").symlink_to(PLAN)
    if request.param == "watched":
        settle(shop)
    return shop


@pytest.mark.slow
def test_no_everyday_command_is_denied(linked):
    assert len(set(COMMANDS)) >= 200
    assert {one: said for one in COMMANDS if (said := ask(linked, command=spelled(one))) != (0, "")} == {}


@pytest.mark.slow
def test_plain_writes_and_ways_round_the_hooks_are_denied(linked):
    assert {one: said for one in DENIED if (said := ask(linked, command=spelled(one))).code != 2} == {}


def test_a_command_that_is_not_parsed_has_no_effect(shop, ignored):
    unparsed = [one for one in map(spelled, COMMANDS + DENIED) if not could_matter(one)]
    assert len(unparsed) > 80
    for command in unparsed:
        for effect in effects_of(command, str(shop.path)):
            in_own_checkout = isinstance(effect, CheckoutChange) and effect.folder == str(shop.path)
            assert in_own_checkout or effect == Write("/dev/null"), command


def test_an_agent_may_submit_and_tidy_its_submissions(shop, ignored):
    shop.write(".delegation-audit/submissions/a.json", "{}")
    shop.policy("")
    for command in (
        "delegation-audit submit PLAN_001_gift_cards",
        "delegation-audit submit --ref approve",
        "delegation-audit land --ref init",
        "delegation-audit people",
        "delegation-audit verify",
        "echo {} > .delegation-audit/submissions/b.json",
        "git rm .delegation-audit/submissions/a.json",
        "rm -rf .delegation-audit",
    ):
        allowed(shop, command=command)
    denied(shop, command="rm -rf .delegation-audit*")


def test_a_repository_with_no_plan_is_left_alone(shop):
    for command in ("git commit -n", "rm .git/hooks/pre-commit", "echo x > .delegation-audit.toml"):
        allowed(shop, command=command)


def test_a_command_is_judged_in_the_repository_that_it_runs_in(tmp_path, shop, ignored):
    other = Git.init(tmp_path / "other", hooks=False)
    allowed(shop, command="git -C ../other commit -n")
    denied(other, command="cd ../shop && git commit -n")
    denied(Git(tmp_path), command=f"rm shop/{JOURNAL}")


@pytest.mark.parametrize(("agent", "field"), [("gemini", "dir_path"), ("cursor", "working_directory")])
def test_a_command_runs_in_the_folder_that_the_call_names(shop, ignored, agent, field):
    denied(shop, agent=agent, tool_input={"command": "rm journal.ndjson", field: PLAN})
    allowed(shop, agent=agent, tool_input={"command": "rm journal.ndjson", field: "src"})


def test_git_clean_does_not_reach_a_tracked_plan(shop, tracked):
    allowed(shop, command="git clean -fdx")


def test_a_delegates_worktree_may_be_removed_with_its_copy_of_the_plan(shop, tracked):
    shop.worktree("d2")
    allowed(shop, command="rm -rf ../shop-d2")
