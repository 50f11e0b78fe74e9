#!/bin/sh
# Starts the delegation-audit that action.yml has installed. Its Python may need the libraries of its own tool cache, which
# would break ssh-keygen and mislead the checks. The loader reads the variable once, so Python then takes that folder out.
LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$RUNNER_TEMP/delegation-audit/bin/python" -I -c '
import os
import sys

from delegation_audit.cli.main import main

callers = os.environ.pop("LD_LIBRARY_PATH").partition(":")[2]
if callers:
    os.environ["LD_LIBRARY_PATH"] = callers
sys.argv[0] = "delegation-audit"
main()
' "$@"
