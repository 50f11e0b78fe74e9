"""`approve` points out a contract that forbids what landing needs."""

import pytest

from approvers import appoint
from delegation_audit.actions.approve.landing_cautions import about_forbidden
from plans import new_contract

CAUTION = "A person then has to run `land` or `submit`"


def cautions(entry, ref="refs/heads/main"):
    contract = new_contract("PLAN_001_gift_cards")
    contract["scope"]["forbidden_operations"] = [entry]
    return list(about_forbidden(contract, ref))


def screen(shop, plan, forbidden, not_granted=()):
    def change(contract):
        contract["scope"]["forbidden_operations"] = forbidden
        contract["permissions"]["not_granted"] = list(not_granted)

    plan.amend(change)
    return shop.cli("approve", plan.name, expect=5).stdout.replace("\n    | ", " ")


@pytest.mark.parametrize(
    "entry",
    [
        *("publish", "git_push", "Pushing to any remote.", "push/publish", "deploy, tag or push", "Don't push"),
        *("publish the plan", "merge", "merging into main", "push or merge to the protected branch"),
        "run delegation-audit land",
    ],
)
def test_an_entry_that_forbids_a_step_of_landing(entry):
    assert cautions(entry)


@pytest.mark.parametrize(
    "entry",
    [
        *("force push", "force-push", "git push --force", "publish to npm", "publish packages", "rewrite history"),
        *("push to main directly", "push to origin/main", "push tags", "merge into production", "landing page edits"),
        *("deploy", "main", "any", "...", "强制 push"),
    ],
)
def test_an_entry_that_forbids_something_else(entry):
    assert not cautions(entry)


def test_the_ref_is_the_one_that_the_approval_opens():
    assert cautions("merge into production", "refs/heads/production")


@pytest.mark.slow
def test_the_screen_quotes_the_entries_and_says_what_follows(team, shop, plan):
    shown = screen(shop, plan, ["publish", "force-push", "push;\n\x1b[2J"], ["network_access", "context_export"])
    assert f'forbids publish, "push;\\n\\x1b[2J" and withholds network_access. {CAUTION}' in shown
    assert CAUTION not in screen(shop, plan, ["force-push"], ["context_export"])


@pytest.mark.slow
def test_with_no_protected_ref_the_entry_is_only_shown(shop, plan, tmp_path):
    appoint(shop, tmp_path)
    shown = screen(shop, plan, ["push"])
    assert "forbids push" in shown and CAUTION not in shown
