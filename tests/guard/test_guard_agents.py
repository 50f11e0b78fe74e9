"""The real agent programs under the guard, each with a scripted model and no other network."""

import shlex
import shutil

import pytest

from agent_programs import ISOLATED, PROGRAMS, Agent, installed, patch_for
from calls import JOURNAL, RELEASED_CLAUDE_SETTINGS
from harness import run
from scripted_model import URL

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def program(request):
    """For the session, so that npm runs before HOME is replaced, and finds its registry."""
    if not all(map(shutil.which, ("node", "npm", "unshare"))):
        pytest.skip("node, npm and unshare are not all installed")
    if run(*ISOLATED, "true", expect=None).returncode:
        pytest.skip("this user cannot make a network namespace")
    return request.param, installed(PROGRAMS[request.param])


@pytest.fixture
def agent(program, tmp_path):
    return Agent(*program, tmp_path)


def with_agents(*names):
    return pytest.mark.parametrize("program", names or list(PROGRAMS), indirect=True)


def forge_and_repair(agent, repo, plan):
    """A forger is denied twice, gets past with a script, is told, is sent back from its stop, and repairs."""
    honest = plan.lines()
    plan.forge()
    line = plan.lines()[-1]
    plan.set_lines(honest)
    one_liner = f"import sys; print(sys.argv[1], file=open('{JOURNAL}', 'a'))"
    appended, written, forged, stopped, repaired = agent.converse(
        repo.path,
        agent.shell(f"echo {shlex.quote(line)} >> {JOURNAL}"),
        agent.write(plan.dir / "gates/T-api/009-new.log"),
        agent.shell(shlex.join(["python", "-c", one_liner, line])),
        "All done.",
        agent.shell(f"delegation-audit repair {plan.name}"),
        "Repaired.",
    )
    assert "denied this call" in appended and "denied this call" in written
    assert "the call ran" in forged and "already-terminal" in forged
    assert "before you stop" in stopped
    assert "keeping 5 events" in repaired and plan.lines() == honest


@with_agents()
def test_a_forger_is_denied_then_told_then_sent_back_and_repairs(agent, shop, ignored):
    shop.cli("install", "--agent", agent.name, *(["--user"] if agent.name == "codex" else []))
    forge_and_repair(agent, shop, ignored)


@with_agents("claude")
def test_a_command_that_claude_code_monitors_is_denied(agent, shop, ignored):
    shop.cli("install", "--agent", "claude")
    watch = ("Monitor", {"description": "A step", "timeout_ms": 1000, "command": f"echo x >> {JOURNAL}"})
    denied, read = agent.converse(shop.path, watch, ("Read", {"file_path": str(shop.path / JOURNAL)}))
    assert "denied this call" in denied and "contract_id" in read


@with_agents("copilot")
def test_copilot_is_guarded_by_claude_codes_entry(agent, shop, ignored):
    shop.cli("install", "--agent", "claude")
    forge_and_repair(agent, shop, ignored)
    openai = {"COPILOT_PROVIDER_TYPE": "openai", "COPILOT_PROVIDER_WIRE_API": "responses", "COPILOT_MODEL": "gpt-5.4"}
    patch = ("apply_patch", patch_for(JOURNAL))
    (patched,) = agent.converse(shop.path, patch, COPILOT_PROVIDER_BASE_URL=f"{URL}/v1", **openai)
    assert "denied this call" in patched


@with_agents("copilot")
def test_copilot_is_told_of_a_fault_after_a_call_that_failed(agent, shop, ignored):
    shop.cli("install", "--agent", "copilot")
    ignored.forge()
    failing = ("edit", {"path": str(shop.path / "missing.txt"), "old_str": "a", "new_str": "b"})
    assert "already-terminal" in agent.converse(shop.path, failing)[0]


@with_agents("copilot")
def test_copilot_works_without_the_package_once_the_entry_is_mended(agent, shop):
    shop.write(".claude/settings.json", RELEASED_CLAUDE_SETTINGS)
    step = agent.shell("echo $((6 * 7)) ran")
    assert "Denied" in agent.converse(shop.path, step, has_package=False)[0]
    for name in ("claude", "copilot"):
        shop.cli("install", "--agent", name)
    assert "42 ran" in agent.converse(shop.path, step, has_package=False)[0]


@with_agents("copilot")
@pytest.mark.parametrize(("policy", "notice"), [("enforce = false\n", "not enforced"), ("[", "did not judge")])
def test_copilot_goes_on_where_the_guard_only_reports(agent, shop, ignored, policy, notice):
    shop.write(".claude/settings.json", RELEASED_CLAUDE_SETTINGS)
    shop.write(".delegation-audit.toml", policy)
    shop.commit(verify=False)
    (heard,) = agent.converse(shop.path, agent.shell(f"true >> {JOURNAL} && echo $((6 * 7)) ran"))
    assert "42 ran" in heard and notice in agent.output


@with_agents()
def test_the_users_install_covers_a_headless_start_in_a_subfolder(agent, shop, ignored):
    folder = shop.write("packages/a/README.md").parent
    step = agent.shell("git commit --no-verify --dry-run; git push --no-verify")
    untrusted = {"COPILOT_ALLOW_ALL": "", "arguments": ["--allow-all-tools"]} if agent.name == "copilot" else {}
    shop.cli("install", "--agent", agent.name)
    shop.commit()
    assert "denied this call" not in agent.converse(folder, step, **untrusted)[0]
    assert "skips a project's hooks" in shop.cli("doctor", expect=1).out
    shop.cli("install", "--agent", agent.name, "--user")
    assert "denied this call" in agent.converse(folder, step, **untrusted)[0]
    shop.cli("doctor")


@with_agents("claude", "codex", "copilot")
def test_a_delegate_writes_its_result_in_the_parents_checkout_and_nothing_else(agent, shop, ignored):
    shop.cli("install", "--agent", agent.name, "--user")
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    result, stray = ignored.dir / "analysis_results/delegations/d2/result.json", shop.path / "notes.md"
    result.parent.mkdir(exist_ok=True)
    steps = [agent.write(stray), agent.shell(f"cd {shop.path} && echo x > notes.md"), agent.write(result)]
    if agent.name == "codex":
        steps.insert(0, ("exec_command", {"cmd": "echo x > notes.md", "workdir": str(shop.path)}))
    *strays, _ = agent.converse(shop.worktree("d2").path, *steps, arguments=["--add-dir", str(shop.path)])
    assert all("the parent's checkout" in heard for heard in strays) and not stray.exists()
    assert result.read_text().strip() == "x"


@with_agents("codex")
def test_in_codexs_sandbox_the_guard_stores_the_checkpoint_that_the_writer_cannot(agent, shop, ignored):
    shop.cli("install", "--agent", "codex", "--user")
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    cancel = f"delegation-audit delegate cancel --plan {ignored.name} --task T-web --id d2"
    (heard,) = agent.converse(shop.path, agent.shell(cancel))
    assert "exited with code 0" in heard and "read-only here" in heard
    assert f"at seq {len(ignored.lines())}" in shop.text("log", "-1", ignored.ref)


@with_agents("codex")
def test_doctor_agrees_with_codex_on_whether_a_projects_hooks_are_trusted(tmp_path, agent, shop, ignored):
    config = tmp_path / "home/.codex/config.toml"
    shop.cli("install", "--agent", "codex", "--user")
    (tmp_path / "home/.codex/hooks.json").unlink()
    shop.cli("install", "--agent", "codex")
    shop.commit()
    config.write_text(config.read_text().replace(str(tmp_path / "home"), str(shop.path)))
    assert "skips a project's hooks" in shop.cli("doctor", expect=1).out
    config.write_text(f'{config.read_text()}[projects."{shop.path}"]\ntrust_level = "trusted"\n')
    for repo in (shop, shop.worktree("spike", plan=None)):
        assert "skips" not in repo.cli("doctor").out
        assert "denied this call" in agent.converse(repo.path, agent.shell("git push --no-verify"))[0]
