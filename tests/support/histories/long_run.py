"""`make fuzz ARGS="histories SECONDS [FIRST_SEED]"`. A history that fails is left on disk."""

import itertools
import os
import random
import shutil
import tempfile
import time
from pathlib import Path

from histories.forgeries import FORGERIES
from histories.trial import CACHES, try_history


def main(seconds="60", first=None):
    for name in [name for name in os.environ if name.startswith(("GIT_", "DWP_"))]:
        del os.environ[name]
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    os.environ |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    end, start, answers = time.monotonic() + float(seconds), int(first or random.randrange(10**9)), 0
    for seed in itertools.count(start):
        chance, scratch = random.Random(-seed), Path(tempfile.mkdtemp(prefix="history-")).resolve()
        forgery = chance.choice([None, chance.choice(list(FORGERIES))])
        try:
            answers += try_history(scratch, seed, forgery, chance.choice(CACHES), chance.randint(2, 8), seed % 20 == 0)
        except Exception as error:
            error.add_note(f"seed {seed}, forgery {forgery}, in {scratch}")
            raise
        shutil.rmtree(scratch)
        if time.monotonic() > end:
            print(f"seeds {start} to {seed}: all {answers} answers agree with the reference")
            return
