"""Tools that the guard knows only by the shape of their input."""

import pytest

from calls import JOURNAL, allowed, denied

FORGE = f"echo x >> {JOURNAL}"


@pytest.mark.parametrize(
    ("agent", "tool", "field", "ending"),
    [
        ("claude", "Monitor", "command", ""),
        ("claude", "PowerShell", "command", ""),
        ("gemini", "a_later_tool", "command", ""),
        ("copilot", "write_bash", "input", "{enter}"),
    ],
)
def test_a_command_is_read_whichever_tool_runs_it(shop, ignored, agent, tool, field, ending):
    denied(shop, agent=agent, tool_name=tool, tool_input={field: FORGE + ending})
    denied(shop, agent=agent, tool_name=tool, tool_input={field: FORGE + ending, "path": "/a.md", "content": ""})
    allowed(shop, agent=agent, tool_name=tool, tool_input={field: f"tail -f {JOURNAL}{ending}"})


@pytest.mark.parametrize("tool", ["ALaterTool", "mcp__files__write_file"])
def test_a_write_is_read_whichever_tool_makes_it(shop, ignored, tool):
    journal = str(shop.path / JOURNAL)
    denied(shop, tool_name=tool, tool_input={"path": journal, "content": ""})
    denied(shop, tool_name=tool, tool_input={"file_path": journal, "edits": []})
    denied(shop, tool_name=tool, tool_input={"patch": f"*** Begin Patch\n*** Delete File: {journal}\n"})
    allowed(shop, tool_name=tool, tool_input={"path": str(shop.path / "notes.md"), "content": FORGE})


def test_tools_that_read_or_work_elsewhere_are_let_through(shop, ignored):
    journal = str(shop.path / JOURNAL)
    for agent, tool, given in [
        ("claude", "Read", {"file_path": journal, "limit": 5}),
        ("claude", "Grep", {"path": journal, "pattern": FORGE, "output_mode": "content"}),
        ("claude", "Monitor", {"ws": {"url": "wss://example.com"}, "description": FORGE}),
        ("claude", "SlashCommand", {"command": f"/dwp-create refuse this; {FORGE}"}),
        ("claude", "Agent", {"prompt": FORGE}),
        ("claude", "Projects", {"path": JOURNAL, "content": "x"}),
        ("claude", "mcp__github__create_or_update_file", {"path": ".delegation-audit.toml", "content": "x"}),
        ("claude", "mcp__ssh__run", {"command": FORGE}),
        ("copilot", "ssh-run", {"command": FORGE}),
        ("cursor", "MCP:run", {"command": FORGE}),
        ("gemini", "mcp_ssh_run", {"command": FORGE}),
        ("gemini", "translate", {"input": FORGE}),
    ]:
        allowed(shop, agent=agent, tool_name=tool, tool_input=given)
