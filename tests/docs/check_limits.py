"""Compares each figure of docs/limits.md that is followed by <!-- NAME --> with the constant NAME in the code."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
FIGURE = re.compile(r"([\d,]+) ?([KMG]iB)?<!-- (\w+) -->")

# Matches `N;`, `N << S;` and `std::size_t{N} << S;`.
CONSTANT = re.compile(r"constexpr [\w:]+ (\w+) = (?:[\w:]+\{)?([\d']+)\}?(?: << (\d+))?;")


def main():
    constants = {}
    for path in [*ROOT.glob("src/**/*.?pp"), *ROOT.glob("include/**/*.hpp")]:
        for name, number, shift in CONSTANT.findall(path.read_text(encoding="utf-8")):
            constants.setdefault(name, []).append(int(number.replace("'", "")) << int(shift or 0))

    figures = FIGURE.findall((ROOT / "docs/limits.md").read_text(encoding="utf-8"))
    status = 0 if figures else 1
    for number, unit, name in figures:
        stated = int(number.replace(",", "")) * UNITS[unit]
        if constants.get(name) != [stated]:
            print(f"docs/limits.md gives {stated} for {name}, and the code {constants.get(name, 'nothing')}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
