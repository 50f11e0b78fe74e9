"""Protected refs: each path of a change rests on a person's word, or on a scope that one approved and a witness ran."""

from delegation_audit.journal.model.finding import WARNING, Rule

CHANGE_UNACCOUNTED = Rule(
    "change-unaccounted",
    "A protected ref is deleted or rewound, or changes a path that neither a submitted task that is open and complete, "
    "nor a listed person's signature, nor open_paths accounts for.",
    "Trees are compared and a task lands once, so nothing reaches the ref on an agent's word.",
    "New work in the surface of a task that has already landed.",
    "finish each task, take out of the change whatever no task needs, and run `delegation-audit submit`",
    or_ask="For an approval or a signature",
    exception="Sign the plan with `delegation-audit approve PLAN`, after `ledger.py amend` if it has to allow more. "
    "For your own work, sign each commit with a key under protect.committers: `git commit -S`. "
    "For anyone else's, read and sign the paths in question: `delegation-audit approve`, or `approve --change REV`.",
)
COMMIT_UNACCOUNTED = Rule(
    "commit-unaccounted",
    "An update of a protected ref brings a commit that changes a path which nothing accounts for, even if a later "
    "commit puts it back; or an unsigned commit with no parent, or a merge with no base.",
    "Any commit of a protected ref can be checked out, built or merged, and a submission in one spends its task.",
    "A change to .github/ and its revert.",
    "run `delegation-audit submit --squash`, which makes one commit of the branch's work",
    or_ask="If those commits have to stay",
    exception="Read them, and merge the branch with a key under protect.committers: `git merge --no-ff -S`.",
)
REVIEW_MISSING = Rule(
    "review-missing",
    "A change to a path under protect.reviews, or to the policy, lacks the people that a review asks for; or the new "
    "policy has a review that too few listed people could give.",
    "An approved task says what may change, and a review says that named people have read the change itself.",
    "A task's work in billing/, which one of two reviewers has signed.",
    "run `delegation-audit land`, or on a host `delegation-audit submit`, which asks the reviewers",
    or_ask="If too few are left",
    exception="Read and sign the change with `delegation-audit approve`. To lower a count that can no longer be met, "
    "the server's administrator waives this finding. On a host, its owner merges. Then set `verify_from`.",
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
    "A check passes only with tests that the change itself, or an earlier task of its plan, altered.",
    "An agent whose surface holds its tests can make them pass.",
    "The code is broken, and its test is emptied.",
    "put the tests back as they were, and make the code pass them; tests can be added freely. If the task has "
    "to change them, `delegation-audit land`, or on a host `delegation-audit submit --ask`, asks a person",
    or_ask="For any other way",
    exception="Read the change to the tests, and sign it: `delegation-audit approve`, or `approve --change REV`. "
    "`approve PLAN --tests-may-change` lets all of a plan's tasks change theirs.",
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
    "No listed witness has seen a submitted task's checks, or the policy's, pass on the new tree of a protected ref, "
    "against the old one and under the policy's settings.",
    "A gate run in the journal is the agent's own word.",
    "The code was edited after the witness ran.",
    "on a plain server, run `delegation-audit land`. On a host, bring the branch up to date, publish the plan, "
    "push the branch, and let the witness's job run",
    exception="For your own work, sign each commit with a key under protect.committers: `git commit -S`. "
    "To land a change whatever its checks say, read and sign all of it: "
    "`delegation-audit approve --change REV --despite-checks`.",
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
_AFTER_THE_FACT = (
    "Read the commits, and revert what should not have landed. History stays as it is, so then set `verify_from` "
    "under [protect] to a later commit, in a signed commit. `verify` starts there, and says how much lies before it."
)
LANDING_MISSING = Rule(
    "landing-missing",
    "Commits of a protected ref that no landing covers, and that do not account for themselves.",
    "They reached the ref past the hook, or the record of what let them land is lost.",
    "A ref that was moved on the server's disk.",
    "if it has only just been merged, verify again once the job after the merge has run",
    or_ask="If it stays",
    exception="Where the evidence is still there, `delegation-audit record` fills the gap: run it on the server, "
    f"or in a clone that may push. Otherwise: {_AFTER_THE_FACT}",
)
LANDING_INVALID = Rule(
    "landing-invalid",
    "A landing that does not fit the ref's history or its chain.",
    "The ref was rewound past the hook, or someone has rewritten the record of what landed.",
    "A chain that was written again without one of its landings.",
    "",
    exception="Find out who moved the ref or the chain. If it was the chain, put it back from a clone that has it, "
    "or from its reflog on the server. If the server was restored from a backup, fetch what it lost from a clone that "
    f"has it, or give that up with `delegation-audit fetch --accept-rewritten`. Otherwise: {_AFTER_THE_FACT}",
)
LANDING_CLAIMED = Rule(
    "landing-claimed",
    "An update of a protected ref is accounted for only if an unsigned statement or time is true.",
    "Whoever can write a landing can make up either.",
    "A landing that `record --witnessed` wrote, with a statement that no witness signed.",
    "nothing to do, unless `verify --strict` has to pass",
    severity=WARNING,
    or_ask="If so",
    exception="Have the job after the merge sign its statement with a key under [witness], which also dates the "
    "landing. For one that has landed, `verify A..B` or `verify_from` under [protect] can start after it.",
)
TAG_UNACCOUNTED = Rule(
    "tag-unaccounted",
    "A tag moves or goes, or a new one neither names a commit that has landed nor is signed by a committer.",
    "Release tooling publishes whatever a tag names.",
    "The tag v1.0.0, on a branch that never landed.",
    "land the work first, then tag the protected branch's tip",
    or_ask="For any other tag",
    exception="Sign a new tag with a committer's key: `git tag -s`. "
    "List a tag that anyone may set, move and delete under protect.open_tags.",
)
REF_SHADOWS = Rule(
    "ref-shadows",
    "A ref replaces an object, or has a name that git could read in place of a protected ref's.",
    "Whoever asks for the protected branch would get another tree.",
    "A tag named origin/main.",
    "push without that ref, or give it another name",
    exception="Delete a ref that shadows a protected branch. That takes no waiver, even for a tag.",
)
