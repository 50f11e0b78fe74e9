"""The project that the stories are about: its refs, its tasks and its files."""

MAIN, RELEASE = "refs/heads/main", "refs/heads/release/1"
POLICY, SUBMISSIONS = ".delegation-audit.toml", ".delegation-audit/submissions/"
SURFACES = {part: [f"src/{part}/"] for part in ("api", "web", "jobs")}
TASKS = [f"T-{part}" for part in SURFACES]
# In a story with a review, the approver has to read each change of these, and of the policy.
REVIEWED = "lib/", "src/jobs/"
# The one check fails on this word.
BROKEN = "broken"

# The sections look alike, so a merge can take a change of one for a change of another.
SECTIONS = "[staging]", "[prod]"
SETTINGS = "".join(f"{name}\nhost = shop\nport = 443\nauth = on\nlog = all\nretry = 3\n" for name in SECTIONS)
EDITABLE = {
    ".github/workflows/ci.yml": "# ci\n",
    "deploy/settings.ini": SETTINGS,
    "lib/money.py": "# money\n",
    "src/api/settings.ini": SETTINGS,
} | {f"src/{part}/main.py": f"# {part}\n" for part in SURFACES}
FIXED = {"Makefile": f"test:\n\t! grep -rqs {BROKEN} src\n", ".gitignore": ".dwp/\n"}


def is_protected(ref):
    return ref == MAIN or ref.startswith("refs/heads/release/")


def is_reviewed(path):
    return path == POLICY or path.startswith(REVIEWED)


def task_of(path):
    """The task whose surface has the path, if any."""
    return next((f"T-{part}" for part, (folder,) in SURFACES.items() if path.startswith(folder)), None)


def paths_of(task):
    return [path for path in EDITABLE if task_of(path) == task]


def fails_the_check(files):
    return any(BROKEN in text for path, text in files.items() if task_of(path))
