"""What a repository's .pre-commit-config.yaml asks pre-commit to run."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.records.documents import Json

CONFIG = ".pre-commit-config.yaml"
_FIXERS = re.compile("end-of-file|trailing-whitespace|mixed-line-ending|pretty-format-json|prettier|mdformat|biome")
_OLD_STAGE_NAMES = {"commit": "pre-commit", "merge-commit": "pre-merge-commit", "push": "pre-push"}


class Framework(NamedTuple):
    hooks: list[Json]
    top: Json

    def runs(self, hook_id: str, stage: str) -> bool:
        stages = (one.get("stages") or [stage] for one in self.hooks if one["id"] == hook_id)
        return any(stage in (_OLD_STAGE_NAMES.get(name, name) for name in names) for names in stages)

    def fixers(self, paths: Sequence[str]) -> list[str]:
        """The hooks that are known to rewrite files, and would be given one of these."""

        def takes(settings: Json, path: str) -> bool:
            return bool(re.search(settings.get("files", ""), path)) and not re.search(
                settings.get("exclude", "^$"), path
            )

        fixers = (one for one in self.hooks if _FIXERS.search(one["id"]))
        return [one["id"] for one in fixers if any(takes(self.top, path) and takes(one, path) for path in paths)]


def read_framework(top: str) -> Framework:
    import yaml

    if not os.path.isfile(f"{top}/{CONFIG}"):
        return Framework([], {})
    try:
        with open(f"{top}/{CONFIG}", "rb") as file:
            document = yaml.safe_load(file)
        hooks = [hook | {"id": str(hook["id"])} for repo in document["repos"] for hook in repo["hooks"]]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise CannotCheck(f"{CONFIG} cannot be read: {' '.join(str(error).split())}") from None
    return Framework(hooks, document)
