"""`make fuzz ARGS="NAME SECONDS"`, where NAME is `histories`, `promise` or a reader. Not part of the tests."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["histories"]:
        from histories.long_run import main

        main(*sys.argv[2:])
    elif sys.argv[1:2] == ["promise"]:
        from promise.long_run import main

        main(*sys.argv[2:])
    else:
        from fuzz_readers import main

        main(*sys.argv[1:])
