"""The docs say what the product does."""

import re

import pytest

from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.policy_file import parse_policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.report.explain import markdown_table
from delegation_audit.setup.init import agents_md
from harness import PROJECT, Git, run
from isolation import needs_sandbox
from plans import Plan

PAGES = [*sorted(PROJECT.glob("*.md")), *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_readmes_commands(tmp_path):
    shop, server = Git.init(tmp_path / "shop", hooks=False), Git.init(tmp_path / "shop.git", "--bare", hooks=False)
    plan = Plan(shop.path).worked()
    shop.commit()
    commands = blocks("README.md", "sh")[0].replace(" init ", " init --yes ")  # there is no terminal to ask on
    assert "checked 1 plan" in run("sh", "-ec", commands, cwd=shop.path).out
    shop("remote", "add", "origin", server.path)
    plan.forge()
    shop.blocked("already-terminal")
    shop.commit(verify=False)
    shop.refused("already-terminal")


@pytest.mark.slow
def test_make_demo_sets_itself_up_and_prints_the_readmes_rejection(project_repository):
    assert "make demo" in blocks("README.md", "sh")[1]
    said = run("make", "demo", cwd=project_repository.path).out
    assert blocks("README.md", "text")[0] in said
    assert "pre-receive hook declined" in said and "Track the plan\nLimit gift cards\nTake gift cards\n" in said
    assert re.search(r"remote: .*approval-unsigned", said) and re.search(r"remote: .*witness-missing", said)
    assert re.search(r"remote: .*T-api has already landed", said)
    assert re.search(r"(?s)a person has been asked.*1 thing to sign.*\+LIMIT = 250.*landed \w+ on", said)
    assert said.endswith(
        "Halve the limit\nSubmit PLAN_001_gift_cards/T-api\nLimit gift cards in the API\nProtect main\n"
    )


def shows(expected, said):
    """`...` stands for any lines, or for the rest of one. Ids of commits and trees differ from run to run."""
    lines = [r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in expected.splitlines()]
    pattern = re.sub(r"\b[0-9a-f]{12}\b", "[0-9a-f]{12}", "".join(lines).replace(re.escape("..."), ".*"))
    return re.fullmatch(pattern, said)


@pytest.mark.slow
@needs_sandbox
def test_the_worked_example_prints_what_the_pages_show(tmp_path):
    session = "".join(
        block for page in ("getting-started", "reviews", "audit") for block in blocks(f"docs/{page}.md", "console")
    )
    steps = [step.partition("\n")[::2] for step in re.split(r"(?m)^\$ ", session)[1:]]
    script = "exec 2>&1\n" + "".join(f"{command}\necho @@@\n" for command, _ in steps)
    said = run("sh", "-c", script, cwd=tmp_path, env={"EXAMPLES": PROJECT / "examples"}).stdout
    for (command, expected), output in zip(steps, said.split("@@@\n")[:-1], strict=True):
        assert shows(expected, output), f"$ {command}\n{output}"


def test_the_agents_page_has_the_block_that_init_adds():
    assert blocks("docs/agent.md", "markdown") == [agents_md.block(has_approvals=True, protects=True, host=None)]


def test_the_hooks_page_has_the_readmes_snippet():
    assert blocks("docs/hooks.md", "yaml") == blocks("README.md", "yaml")


def test_the_main_path_stays_short():
    def words(*pages):
        return sum(len((PROJECT / page).read_text().split()) for page in pages)

    assert words("docs/hooks.md") <= 600
    assert words("README.md", "docs/getting-started.md", "docs/approve.md", "docs/agent.md") <= 6000


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)", (PROJECT / "README.md").read_text()))
    assert linked == {f"docs/{page.name}" for page in (PROJECT / "docs").glob("*.md")}


def test_the_python_example():
    exec(blocks("docs/reference.md", "python")[0], {})


def test_the_policy_example_is_valid_and_shows_the_defaults():
    assert parse_policy(blocks("docs/reference.md", "toml")[0].encode(), "docs", RULES)[:5] == Policy()[:5]


def test_the_rule_table_is_the_rules_own_text():
    assert (PROJECT / "docs/reference.md").read_text().endswith(markdown_table())


def test_the_modules_that_the_architecture_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", (PROJECT / "docs/architecture.md").read_text())
    modules = [path.as_posix() for folder in ("checker", "tests") for path in (PROJECT / folder).rglob("*.py")]
    assert names
    assert [name for name in names if not any(module.endswith(f"/{name}") for module in modules)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub("[.',:`]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
