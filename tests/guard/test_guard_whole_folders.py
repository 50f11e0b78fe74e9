"""The guard, on commands that act on a whole folder and on git commands that only read."""

from calls import allowed, denied, settle


def test_a_delegate_may_not_remove_another_delegates_worktree(shop, ignored):
    ignored.launch("d2", "T-web")
    ignored.launch("d3", "T-api", worktree="../others/d3")
    delegate = shop.worktree("d2")
    sibling = shop.worktree("d3", path=shop.path.parent / "others/d3")
    settle(delegate)
    for command in (f"rm -rf {sibling.path}", f"mv {sibling.path} ../away", "rm -r ../others"):
        assert "another delegate's worktree" in denied(delegate, command=command)
        allowed(shop, command=command)
    (shop.path.parent / "link").symlink_to(sibling.path)
    allowed(delegate, command="rm ../link")


def test_a_delegate_may_try_a_git_command_in_the_parents_checkout_without_effect(shop, ignored):
    ignored.launch("d2", "T-web")
    delegate = shop.worktree("d2")
    for words in ("add -n .", "apply --stat a.patch", "apply --numstat --summary a.patch"):
        allowed(delegate, command=f"git -C {shop.path} {words}")
    for words in ("add .", "apply --stat --apply a.patch", "apply --check --apply a.patch", "merge --stat topic"):
        denied(delegate, command=f"git -C {shop.path} {words}")


def test_the_whole_hooks_folder_may_not_lose_its_executable_bits(shop, ignored):
    for command in ("chmod -R -x .git/hooks", "chmod -R 644 .git/hooks/", "chmod u=rw .git/hooks/pre-commit"):
        denied(shop, command=command)
    for command in ("chmod -R +x .git/hooks", "chmod u=rwx,go=r .git/hooks/pre-commit", "chmod -R 644 src/hooks"):
        allowed(shop, command=command)


def test_an_inner_shell_is_read_when_its_script_has_arguments(shop, ignored):
    denied(shop, command="bash -s -- a <<'EOF'\nrm -r .dwp\nEOF")
    allowed(shop, command="bash show.sh -s <<'EOF'\nrm -r .dwp\nEOF")
