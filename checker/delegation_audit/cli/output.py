"""What the commands share: options, printing an outcome, and the progress bar."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer

from delegation_audit.audit import policies
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Progress
from delegation_audit.records.policy import Policy
from delegation_audit.report import text

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="A root, a plan folder or a journal. Default: this repository."),
]
PolicyFile = Annotated[str | None, typer.Option("--policy", metavar="FILE", help="Obey this policy and no other.")]
_SECONDS_BEFORE_BAR = 0.5


def given_policy(path: str | None) -> Policy | None:
    return None if path is None else policies.from_file(path)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(text.inert(line))


def tell(notes: Iterable[str]) -> None:
    """To standard error, so that standard output stays what a program expects."""
    for note in notes:
        print(text.inert(note), file=sys.stderr)


def show(outcome: Outcome) -> None:
    print(*text.render(outcome, text.painter(sys.stdout)), sep="\n")


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """On a terminal only, and only once an audit has turned out to be long."""
    if not sys.stderr.isatty():
        yield None
        return
    start, bar = time.monotonic(), list[Any]()

    def advance(plan: str, done: int, total: int) -> None:
        if not bar and time.monotonic() - start > _SECONDS_BEFORE_BAR:
            from rich import console, progress

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn(),
            )
            shown = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            bar.extend([stack.enter_context(shown), shown.add_task("")])
        if bar:
            bar[0].update(bar[1], description=f"replaying {text.inert(plan)}", completed=done, total=total)

    with ExitStack() as stack:
        yield advance
