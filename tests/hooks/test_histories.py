"""One verdict everywhere, however a history is cut into commits and pushes. `make fuzz` runs more and longer ones."""

import pytest

from histories.forgeries import FORGERIES
from histories.trial import CACHES, try_history

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(3))
def test_an_honest_history_passes_everywhere(tmp_path, seed):
    assert try_history(tmp_path, seed, cache=CACHES[seed % 3], episodes=4, real=seed == 0) > 8


@pytest.mark.parametrize(("seed", "forgery"), list(enumerate(FORGERIES, 100)))
def test_a_forgery_fails_everywhere(tmp_path, seed, forgery):
    assert try_history(tmp_path, seed, forgery, CACHES[seed % 3], episodes=1, real=seed % 10 == 0) > 6
