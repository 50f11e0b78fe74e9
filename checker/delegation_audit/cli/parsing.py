"""The classes of every command and group. They refuse a command line of which typer would drop a part.

Contexts and formatters are typed `Any`, since typer takes them from click or from its own copy, by its version.
"""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

_MAY_BE_EMPTY = ("CMD", "TEXT")  # by the value's name in the help


class StrictCommand(TyperCommand):
    """A command that uses each value that it is given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _check_options(self, ctx, args)
        return super().parse_args(ctx, args)


class StrictGroup(TyperGroup):
    """A group that uses each value that it is given. Its own options are for when no command follows."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, rest = _check_options(self, ctx, args)
        if given and rest:
            ctx.fail(f"{given[0]} does not go with {rest[0]}")
        return super().parse_args(ctx, args)


def _check_options(command: TyperCommand | TyperGroup, context: Any, words: list[str]) -> tuple[list[str], list[str]]:
    """Fails for an option with more values than it takes, or with an empty one, as from a variable that is not set.

    Returns the options that were given a value, and the words that are left over.
    """
    if context.resilient_parsing:  # the shell is completing a line
        return [], []
    options = {
        option.name: option for option in command.params if isinstance(option, TyperOption) and not option.is_flag
    }
    # The parser keeps only an option's last value, unless the option is repeatable.
    collecting = copy(command)
    collecting.params = [copy(parameter) for parameter in command.params]
    for parameter in collecting.params:
        if parameter.name in options:
            parameter.multiple = True
    values, rest, _ = collecting.make_parser(context).parse_args(list(words))
    given = [(options[name], set(values[name])) for name in values if name in options]
    for option, distinct in given:
        if len(distinct) > 1 and not option.multiple:
            context.fail(f"{option.opts[0]} takes one value, and was given {len(distinct)}")
        if "" in distinct and option.metavar not in _MAY_BE_EMPTY:
            context.fail(f"{option.opts[0]} is empty: give it a value, or leave it out")
    return [option.opts[0] for option, _ in given], rest
