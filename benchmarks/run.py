"""Times each workload as a whole process, in turns with its baseline, and prints the medians as a Markdown table."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import workloads

MODULES = [import_module(file.stem) for file in sorted(Path(__file__).parent.glob("*.py")) if file.stem != "run"]
ALL = {name: make for module in MODULES for name, make in getattr(module, "ALL", {}).items()}

# A child's peak memory starts at its parent's, so a small process does the starting and the measuring.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(status, time.perf_counter() - start, usage.ru_maxrss / 1024, file=sys.stderr)
"""


def measure(command):
    """Seconds, and the peak MiB of the largest process, which may be one of git's."""
    output = subprocess.PIPE if command.says else subprocess.DEVNULL
    words = [sys.executable, "-S", "-c", LAUNCHER, *command.words]
    done = subprocess.run(words, cwd=command.cwd, input=command.stdin, stdout=output, stderr=subprocess.PIPE, text=True)
    status, seconds, peak = done.stderr.splitlines()[-1].split()
    if status != "0" or command.says not in (done.stdout or ""):
        sys.exit(f"{command.words} did not do its work:\n{done.stdout}{done.stderr}")
    return float(seconds), float(peak)


def measure_ours(workload, command):
    seconds, peak = measure(command)
    if workload.less:
        seconds -= measure(workload.less)[0]
    return seconds, peak


def row(workload, rounds):
    if not isinstance(workload, workloads.Workload):
        return workload.row(rounds)
    measure(workload.command)
    renew = workload.renew or (lambda: workload.command)
    pairs = [(measure_ours(workload, renew()), measure(workload.baseline)) for _ in range(rounds)]
    ours, theirs = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    peak, their_peak = (max(pair[side][1] for pair in pairs) for side in (0, 1))
    baseline, ratio = f"{workload.baseline_name}, {theirs:.3f} s", f"{ours / theirs:.2f}x"
    if workload.by_memory:
        baseline, ratio = f"{baseline}, {their_peak:.0f} MiB", f"{peak / their_peak:.2f}x the memory, {ratio} the time"
    target = f"{workload.target}x" if workload.target else "none"
    return f"| {workload.title} | {ours:.2f} s | {peak:.0f} MiB | {baseline} | {ratio} | {target} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(ALL)}; default: all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each size")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="build here and keep the repositories, for profiling")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("GIT_", "DWP_"))]:
        del os.environ[name]
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, {workloads.git('.', '--version')}\n")
    print("| Work | Time | Memory | Baseline | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in options.names or ALL:
        with tempfile.TemporaryDirectory() as scratch:
            settings = "[user]\nname = B\nemail = b@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
            Path(scratch, ".gitconfig").write_text(settings)
            os.environ |= {"HOME": scratch, "GIT_CONFIG_NOSYSTEM": "1"}
            root = (options.keep or Path(scratch)).resolve() / name
            root.mkdir(parents=True)
            if workload := ALL[name](root, options.scale):
                print(row(workload, options.rounds), flush=True)


if __name__ == "__main__":
    main()
