"""What each format version looked like when it was released. These samples never change; a new version adds its own."""

import shutil

from harness import PROJECT, Git

STORED = PROJECT / "tests/stored"


def test_version_1_of_the_checkpoint_seal_policy_request_and_receipt(tmp_path):
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("fast-import", "--quiet", stdin=(STORED / "v1-checkpoint.fast-export").read_text())
    shutil.copy(STORED / "v1-policy.toml", shop.path / ".delegation-audit.toml")
    assert shop.cli("--checkpoints", "--strict").out.endswith("5 events, 2 digests: no errors, 1 waived\n")
    shop.cli("restore", "PLAN_001_gift_cards")
    assert "refused  verified  yes" in shop.cli("status").out
    assert "checkpointed" not in shop.cli("checkpoint").out
