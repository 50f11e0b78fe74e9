"""The arguments that several commands take."""

from enum import StrEnum
from typing import Annotated

import typer

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="A root, a plan folder or a journal. Default: this repository."),
]
PolicyFile = Annotated[str | None, typer.Option("--policy", metavar="FILE", help="Obey this policy and no other.")]


class PlainFormat(StrEnum):
    text = "text"
    json = "json"
