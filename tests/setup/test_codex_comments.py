"""The user's comments in Codex's config.toml."""

from harness import write


def test_comments_that_follow_our_records_outlive_uninstall(tmp_path, shop):
    before = 'model = "x"\n'
    after = '\n# Off for now:\n# [mcp_servers.old]\n[mcp_servers.new]\ncommand = "a"\n'
    config = write(tmp_path / "home/.codex/config.toml", before)
    shop.cli("install", "--agent", "codex", "--user")
    config.write_text(config.read_text() + after)
    shop.cli("uninstall", "--agent", "codex", "--user")
    assert config.read_text() == before + after
