"""A released version, out of this project's history."""

import subprocess
import sysconfig
import venv

import pytest

from harness import PROJECT, run

FIRST, SECOND, THIRD, FOURTH = "5ee07dc", "4050580", "59a8ab8", "3b15518"


class Released:
    """Installed in an environment of its own, which borrows the dependencies of ours."""

    def __init__(self, folder, commit=FIRST):
        archive = subprocess.run(
            ["git", "archive", commit, "checker", "schemas", "hooks"], cwd=PROJECT, capture_output=True
        )
        if archive.returncode:
            pytest.skip(f"the released version, commit {commit}, is not in this checkout's history")
        venv.create(folder, symlinks=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        self.python, self.packages = folder / "bin/python", next(folder.glob("lib/*/site-packages"))
        package = (folder / "checker/delegation_audit").rename(self.packages / "delegation_audit")
        (folder / "schemas").rename(package / "_schemas")
        (folder / "hooks").rename(package / "_scripts")
        (self.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
        assert self.evaluate("import delegation_audit; print(delegation_audit.__path__[0])") == str(package)

    def evaluate(self, code, *arguments):
        return run(self.python, "-P", "-c", code, *arguments).stdout.strip()

    def cli(self, *arguments, **options):
        return run(self.python, "-P", "-c", "from delegation_audit.cli.main import main; main()", *arguments, **options)

    def upgrade(self):
        """Today's package takes its place, as after `pip install --upgrade`."""
        (self.packages / "delegation_audit").rename(self.packages / "released")
        (self.packages / "dependencies.pth").write_text(
            f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        )
