"""Checks every interleaving of one Promela model, and then that each of its mutants fails.

Usage: check_model.py MODEL SPIN COMPILER

A mutant is a line `#define WITHOUT_STEP number`, and the model leaves that step out wherever
`KEEPS(WITHOUT_STEP)` is false. The verifier is compiled once, and reads the number from $MUTANT.

To see why one fails: spin -a MODEL && cc -o pan pan.c && MUTANT=number ./pan && ./pan -r
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MUTANT = re.compile(r"^#define (WITHOUT_\w+) +(\d+)", re.MULTILINE)
VIOLATION = re.compile(r"^pan:1: (assertion violated (?!- invalid array)|invalid end state).*", re.MULTILINE)


def verify(folder, mutant):
    command = ["./pan", "-n", "-m10000", "-w23"]
    environment = {**os.environ, "MUTANT": str(mutant)}
    return subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True).stdout


def main():
    model, spin, compiler = Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3]
    mutants = MUTANT.findall(model.read_text(encoding="utf-8"))
    if not mutants:
        sys.exit(f"{model} has no mutants, so nothing shows that its check can fail")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([spin, f"-P{compiler} -E -x c", "-a", model], cwd=folder, check=True)
        flags = ["-x", "c", "-w", "-O1", "-DSAFETY", "-DNOFAIR", "-DMEMLIM=1024"]
        subprocess.run([compiler, *flags, "-o", "pan", "pan.c"], cwd=folder, check=True)

        report = verify(folder, 0)
        if "errors: 0" not in report or "Search not completed" in report or "too small" in report:
            sys.exit(f"{report}\n{model.name} is wrong, or was not searched to the end")
        print(f"{model.name} holds in all {re.search(r'([0-9.e+]+) states, stored', report)[1]} states")

        survivors = []
        for name, number in mutants:
            violation = VIOLATION.search(verify(folder, number))
            print(f"{name}: {violation[0] if violation else 'no failure'}")
            if not violation:
                survivors.append(name)
    if survivors:
        sys.exit(f"the check does not notice: {', '.join(survivors)}")


if __name__ == "__main__":
    main()
