"""Protected refs: each path of a change rests on a person's word, or on a scope that one approved and a witness ran."""

from delegation_audit.model.finding import Rule

CHANGE_UNACCOUNTED = Rule(
    "change-unaccounted",
    "A protected ref is deleted or rewound, or changes a path that neither a complete task of a signed plan, "
    "nor a listed committer's signature, nor open_paths accounts for.",
    "Trees are compared, so nothing reaches the ref on an agent's word.",
    "A commit with no trailer that edits deploy/prod.yml.",
    "finish each task and publish its plan, and take out of the change whatever no task needs",
    or_ask="For an approval or a signature",
    exception="Sign the plan with `delegation-audit approve PLAN`, after `ledger.py amend` if it has to allow more. "
    "For your own work, sign each commit with a key under protect.committers: `git commit -S`.",
)
WITNESS_MISSING = Rule(
    "witness-missing",
    "A change to a protected ref relies on a task for which the new tree has no passing statement by a listed "
    "witness, under that contract id.",
    "A gate run in the journal is the agent's own word.",
    "The code was edited after CI ran.",
    "bring the branch up to date, publish the plan, push the branch, and wait for CI to witness it. "
    "If a check fails there, mend the code; then push the same tree here",
)
WITNESS_INVALID = Rule(
    "witness-invalid",
    "A witness statement does not verify, or is stored under another tree's name. "
    "A warning for one that is already stored.",
    "It would pass a tree that no witness ran.",
    "A statement that an agent signed with its own key.",
    "leave witness refs to CI, and push without them",
    or_ask="If CI made this one",
    exception="List CI's key under [witness] in the policy.",
)
