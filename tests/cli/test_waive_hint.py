"""The commands that `waive` prints."""

from harness import BIN, run


def test_the_commands_that_commit_a_waiver_work_from_a_subfolder(shop):
    folder = shop.path / "sub"
    folder.mkdir()
    said = run(BIN / "delegation-audit", "waive", "3f2a9c1d5e7b8a60", "--reason", "reviewed", cwd=folder).stdout
    run("sh", "-ec", said.rpartition("by itself: ")[2].strip() + " -m Waive", cwd=folder)
    assert "3f2a9c1d5e7b8a60" in shop("show", "HEAD:.delegation-audit.toml").stdout
