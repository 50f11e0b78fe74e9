"""Where libgit2 overtakes `git cat-file`, its import included: the threshold in git/objects.py comes from this."""

import sys

from workloads import Command, Plan, Workload, commit, git

CHECK = (
    "import sys; from delegation_audit.system.git import objects; objects._WORTH_LIBGIT2 = int(sys.argv.pop(1))\n"
    "from delegation_audit.cli.main import main; main()"
)


def reading(root, scale, results=10_000):
    """Each result is two reads: its folder and its file."""
    git(root, "init", "-q")
    plan = Plan(root)
    plan.start("T-api")
    for number in range(results := int(results * scale)):
        plan.launch(f"d{number}")
        plan.end(f"d{number}", result=b"%d" % number)
    commit(root)
    git(root, "repack", "-adq")
    libgit2, piped = (
        Command([sys.executable, "-c", CHECK, after, "--rev", "HEAD"], root, says="no errors") for after in ("1", "0")
    )
    return Workload(f"`check --rev`, {2 * results:,} reads through libgit2", libgit2, "git cat-file", piped)


def reading_few(root, scale):
    return reading(root, scale, 1000)


ALL = {make.__name__: make for make in (reading_few, reading)}
