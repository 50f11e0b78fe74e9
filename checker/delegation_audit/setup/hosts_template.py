"""The example CI files, cut down to what one project needs. `ci_templates/` links to them, and a wheel has copies."""

import os
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from delegation_audit.setup.hosts_source import Source

_MARK = re.compile(r" # for (\[\w+\](?: with \[\w+\])?)$")
_INSTALL_HERE = re.compile(r"^( +)# First install .*\n", re.MULTILINE)


@dataclass(frozen=True)
class CiFiles:
    """The CI files to write for a host, and the steps that are left for a person."""

    files: dict[str, str] = field(default_factory=dict)  # text by path from the top; none of them exists yet
    steps: list[str] = field(default_factory=list)  # what only a person can do


@dataclass(frozen=True)
class Project:
    """What the CI files depend on: the repository, its host and its policy."""

    top: str
    server: str  # the remote's; empty if there is none
    default_branch: str
    owner_email: str | None
    has_witness: bool
    protects: bool
    source: Source | None
    open_tags: tuple[str, ...]
    programs: Sequence[str]  # that the witness's set-up and checks call

    def read(self, path: str) -> str | None:
        """The text of one of the project's files. None if nothing is there, and empty if it cannot be read."""
        file = os.path.join(self.top, path)
        try:
            with open(file, encoding="utf-8", errors="replace") as opened:
                return opened.read()
        except OSError:
            return "" if os.path.lexists(file) else None


def template(name: str, project: Project) -> str:
    """The text of an example CI file, fitted to the project.

    Its first paragraph, which is for those who copy it by hand, is dropped. So is a line that ends in `# for [table]`
    if the policy lacks that table, with the comment above it and the lines indented below it.
    """
    text = (pkgutil.get_data("delegation_audit.setup", f"ci_templates/{name}") or b"").decode()
    tables = {"[witness]": project.has_witness, "[protect]": project.protects}
    kept: list[str] = []
    dropped_at: int | None = None
    for line in text.partition("\n\n")[2].splitlines():
        indent = len(line) - len(line.lstrip())
        if dropped_at is not None and indent > dropped_at:
            continue
        dropped_at = None
        mark = _MARK.search(line)
        if mark and not all(tables[table] for table in mark[1].split(" with ")):
            dropped_at = indent
            while kept and kept[-1].lstrip().startswith("#"):
                kept.pop()
        elif line or not kept[-1].endswith(":"):
            kept.append(_MARK.sub("", line))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip() + "\n"


def with_installs(text: str, lines: Sequence[str]) -> str:
    """A CI file with these lines of YAML in place of each comment that says to install programs."""
    return _INSTALL_HERE.sub(lambda comment: "".join(f"{comment[1]}{line}\n" for line in lines), text)


def programs_step(path: str, text: str, project: Project, commands: Sequence[str]) -> list[str]:
    """The step for a CI file that is there already, if it does not name each program that the witness calls."""
    words = set(re.findall(r"\w+", re.sub(r"#.*", "", text)))
    lacking = [command for program, command in zip(project.programs, commands, strict=True) if program not in words]
    listed = ", then ".join(f"`{command}`" for command in lacking)
    return (
        [f"The witness's jobs in {path} need what the set-up calls. Have them first run {listed}."] if lacking else []
    )


def witness_key_step(where: str) -> str:
    return (
        "Make the witness's key with `ssh-keygen -t ed25519 -N '' -f ~/witness`, and list it "
        f"with `delegation-audit people add ci --role witness --key ~/witness.pub`. Store the private half {where}, "
        "and delete your copy. Until then, `verify` shows each task's landing as only claimed."
    )
