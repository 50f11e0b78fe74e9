"""`trust` against the short reference, on seeded stories."""

import os
from collections import Counter

import pytest

from delegation_audit.trust.grant import Gap
from trusting.plain import PlainWorld
from trusting.real import RealWorld
from trusting.story import Story

# These need a forged file, another repository, an older release or the policy's checks. test_trust.py has each.
NOT_IN_A_STORY = {Gap.NOT_SUBMITTED, Gap.NOT_RUNNABLE, Gap.POSTDATED, Gap.NOT_ALLOWED, Gap.NOT_OPENED, Gap.MOVED}
NOT_IN_A_STORY |= {Gap.OTHER_HISTORY, Gap.FORMAT_1, Gap.PREREQUISITE}


def test_trust_agrees_with_the_reference_on_every_story():
    verdicts, gaps = Counter(), Counter()
    for seed in range(200):
        world = PlainWorld(seed)
        verdicts += Story(seed, world).run(attempts=40)
        gaps += world.gaps
    assert min(verdicts["landed"], verdicts["refused"]) > 1500
    assert min(verdicts[end] for end in ("landed after a yes", "refused after a yes", "overruled")) > 100, verdicts
    assert {gap for gap in Gap if gaps[gap] < 10} == NOT_IN_A_STORY


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("DELEGATION_AUDIT_TEST_STORIES", 3))))
def test_every_way_of_asking_agrees_with_the_reference_through_real_git(shop, server, tmp_path, monkeypatch, seed):
    verdicts = Story(seed, RealWorld(shop, server, tmp_path, monkeypatch)).run(attempts=12)
    assert verdicts.total() > 6
