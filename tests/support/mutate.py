"""Mutation testing of `trust`: makes one small fault at a time, and lists those that its pure tests do not notice."""

import ast
import copy
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
TESTS = ("tests/trust",)
SWAPS = {ast.And: ast.Or, ast.Or: ast.And, ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
SWAPS |= {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
SWAPS |= {ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is}
NAMES = {"any": "all", "all": "any", "min": "max", "max": "min"}


def faults(node):
    """The nodes that could wrongly stand in this one's place."""

    def but(**fields):
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    match node:
        case ast.BoolOp(op=op, values=values):
            yield but(op=SWAPS[type(op)]())
            for at in range(len(values)):
                rest = values[:at] + values[at + 1 :]
                yield but(values=rest) if len(rest) > 1 else rest[0]
        case ast.Compare(ops=ops):
            yield from (but(ops=[*ops[:at], SWAPS[type(op)](), *ops[at + 1 :]]) for at, op in enumerate(ops))
        case ast.BinOp(op=ast.Add() | ast.Sub() as op, left=left):
            yield from (but(op=SWAPS[type(op)]()), left)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield but(value=not value)
        case ast.Name(id=name) if name in NAMES:
            yield but(id=NAMES[name])
        case ast.If() | ast.IfExp():
            yield from (but(test=ast.Constant(value)) for value in (False, True))
        case ast.comprehension(ifs=[_, *_]):
            yield but(ifs=[])


def mutants(source):
    """Each with the line and the text of what it changes."""
    tree = ast.parse(source)
    for parent in list(ast.walk(tree)):
        for name, value in ast.iter_fields(parent):
            for at, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
                for fault in faults(node):
                    setattr(parent, name, fault if at is None else [*value[:at], fault, *value[at + 1 :]])
                    line = getattr(node, "lineno", None) or parent.lineno
                    yield line, ast.unparse(fault).strip().partition("\n")[0], ast.unparse(tree)
                    setattr(parent, name, value)


def main(names):
    killed = survived = 0
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(PROJECT / "checker/delegation_audit", Path(folder, "delegation_audit"))
        shutil.copytree(PROJECT / "schemas", package / "_schemas")
        env = os.environ | {"PYTHONPATH": f"{folder}:{PROJECT / 'tests'}", "PYTHONDONTWRITEBYTECODE": "1"}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-xq",
            "--noconftest",
            "--tb=no",
            "-p",
            "no:cacheprovider",
            "-m",
            "not slow",
            *TESTS,
        ]
        shutil.rmtree(package / "trust/__pycache__", ignore_errors=True)
        subprocess.run(command, cwd=PROJECT, env=env, check=True, capture_output=True)
        for file in sorted(package.glob("trust/*.py")):
            source = file.read_text()
            for line, text, mutant in mutants(source) if not names or file.stem in names else ():
                file.write_text(mutant)
                if subprocess.run(["timeout", "120", *command], cwd=PROJECT, env=env, capture_output=True).returncode:
                    killed += 1
                else:
                    survived += 1
                    print(f"trust/{file.name}:{line}: {text}", flush=True)
            file.write_text(source)
    print(f"{killed} mutants were noticed, and {survived} were not")


if __name__ == "__main__":
    main(sys.argv[1:])
