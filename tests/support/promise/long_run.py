"""`make fuzz ARGS="promise SECONDS [FIRST_SEED]"`. A story to which the oracle objects is printed, and left on disk."""

import itertools
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from isolation import POLICY_LINE
from promise.moves import play, story
from promise.world import World

TURNS = 25


def main(seconds="60", first=None):
    for name in [name for name in os.environ if name.startswith(("GIT_", "DWP_", "SSH_", "XDG_"))]:
        del os.environ[name]
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    os.environ |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    end, start, counts = time.monotonic() + float(seconds), int(first or random.randrange(10**9)), Counter()
    for seed in itertools.count(start):
        scratch = Path(tempfile.mkdtemp(prefix="promise-")).resolve()
        os.environ["HOME"] = str(scratch)
        try:
            if play(world := World(scratch, has_review=bool(seed % 2), has_queue=not POLICY_LINE), seed, TURNS):
                sys.exit(f"seed {seed}\n{story(world)}")
        except Exception as error:
            error.add_note(f"seed {seed}, in {scratch}")
            raise
        counts += world.counts
        shutil.rmtree(scratch)
        if time.monotonic() > end:
            taken, refused = counts["agent", True], counts["agent", False]
            print(f"seeds {start} to {seed}: the promise held, and all {counts['honest', True]} honest pushes landed")
            print(f"so did {taken} of the agent's {taken + refused} pushes to protected refs")
            return
