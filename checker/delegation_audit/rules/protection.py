"""Protected refs: each path of a change rests on a person's word, or on a scope that one approved and a witness ran."""

from delegation_audit.model.finding import WARNING, Rule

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
SUBMISSION_INVALID = Rule(
    "submission-invalid",
    "A file under .delegation-audit/submissions/ is changed or malformed, or names a plan, contract or task that "
    "cannot be found.",
    "Submissions are the record of which tasks have landed, so each must mean one thing for good.",
    "An old submission, edited to name another task.",
    "undo the change to that file, and run `delegation-audit submit`, which publishes the plan and adds a new one",
)
EARLIER_TESTS_FAIL = Rule(
    "earlier-tests-fail",
    "A check passes only with tests that the change itself altered.",
    "An agent whose surface holds its tests can make them pass.",
    "The code is broken, and its test is emptied.",
    "put the tests back as they were, and make the code pass them; tests can be added freely",
    or_ask="If the task has to change them",
    exception="Read the change to the tests. Then approve the plan again with "
    "`delegation-audit approve PLAN --tests-may-change`, or sign the change itself with "
    "`delegation-audit approve --change REV`.",
)
WITNESS_FLAKY = Rule(
    "witness-flaky",
    "A check both passed and failed on this tree.",
    "Running a check until it passes shows little.",
    "A test that depends on the order of a set.",
    "find out why the check failed, and mend that",
    severity=WARNING,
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
