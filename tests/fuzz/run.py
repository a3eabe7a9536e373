"""Fuzzes one target after another, and stops at the first finding.

usage: run.py BUILD SECONDS [TARGET]...

BUILD has the fuzzer. It keeps each target's corpus, and the inputs that have failed.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import seeds

# An input is a few KiB, so whatever takes more than this is a finding.
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=512"]
SCHEDULE = "-entropic=0"  # the default one costs as much as the runs themselves
FINDINGS = ("crash", "leak", "oom", "timeout")


def fuzz(build, target, seconds):
    """Return the input that has failed, or None."""
    folder = build / "targets" / target
    for name in "scratch", "seeds":
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in "scratch", "corpus":
        (folder / name).mkdir(parents=True, exist_ok=True)
    os.chdir(folder / "scratch")
    longest = max(path.stat().st_size for path in seeds.write(target, folder / "seeds"))

    print(f"fuzz: {target} for {seconds} s; the log is {folder / 'log'}", flush=True)
    with open(folder / "log", "w") as log:
        done = subprocess.run(
            [build / "tests/fuzz/fuzz", f"-max_total_time={seconds}", f"-max_len={longest + 4096}",
             *LIMITS, SCHEDULE, folder / "corpus", folder / "seeds"],
            env={**os.environ, "PTSIGHT_FUZZ": target}, stdout=log, stderr=log)
    lines = (folder / "log").read_text(errors="replace").splitlines()
    if done.returncode == 0:
        print("fuzz:", *(line for line in lines if "\tDONE " in line))
        return None
    print(*lines[-60:], sep="\n")
    inputs = [path.replace(folder / path.name) for kind in FINDINGS
              for path in Path().glob(f"{kind}-*")]
    return inputs[0] if inputs else sys.exit(f"fuzz: {target} has stopped without a finding")


def main(build, seconds, *targets):
    if unknown := set(targets) - set(seeds.TARGETS):
        sys.exit(f"fuzz: {unknown.pop()} is none of the targets: {' '.join(seeds.TARGETS)}")
    if not seconds.isdigit() or not int(seconds):
        sys.exit(f"fuzz: '{seconds}' is not a number of seconds")
    build = Path(build).resolve()
    for target in targets or seeds.TARGETS:
        if failed := fuzz(build, target, seconds):
            sys.exit(f"fuzz: {target} fails on {failed}\nTo run that again:\n  cd {Path.cwd()} && "
                     f"PTSIGHT_FUZZ={target} {build}/tests/fuzz/fuzz {failed}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
