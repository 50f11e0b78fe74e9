"""How tests run the witness on a machine that may have no sandbox.

A policy for `witness run` has POLICY_LINE under [witness]. A test of the sandbox itself is marked `needs_sandbox`.
`.ci/run` sets DELEGATION_AUDIT_TEST_SANDBOX, and then neither gives way.
"""

import os

import pytest

from delegation_audit.journal.records.policy import NO_ISOLATION, SANDBOX
from delegation_audit.system.sandbox.bubblewrap import isolation_problem

_problem = None if os.environ.get("DELEGATION_AUDIT_TEST_SANDBOX") == "required" else isolation_problem()

NO_ISOLATION_LINE = f'isolation = "{NO_ISOLATION}"\n'
POLICY_LINE = NO_ISOLATION_LINE if _problem else ""
ISOLATION = NO_ISOLATION if _problem else SANDBOX
# For the end of pytest's report. Empty where there is a sandbox.
NOTICE = (
    f"The sandbox was not tested, and the witness's other tests ran with no isolation: {_problem.cause}"
    if _problem
    else ""
)

needs_sandbox = pytest.mark.skipif(bool(_problem), reason=NOTICE)
