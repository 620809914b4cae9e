"""Compiles the C++ blocks of one Markdown page as one translation unit.

Usage: compile_page.py PAGE COMPILER [FLAG...]

How to write a block:

  ```cpp                Statements, compiled as the body of a function. A block that
                        defines `int main(` is a program, and is compiled as it stands.
  ```cpp declarations   Functions and types, compiled at namespace scope.
  <!-- cpp: CODE -->    Declarations that readers need not see, such as
                        `void use(int); extern twill::channel<int> in;`. It may span lines.

Declarations are visible to the rest of the page, and a later block may reuse a name. Every page has
<twill/twill.hpp>, the headers in PRELUDE and the chrono literals; a block's own #include lines move
to the top. Nothing is linked or run. Text that is not meant to compile goes in a ```text block.
"""

import re
import subprocess
import sys
from pathlib import Path

PRELUDE = """\
#include <twill/twill.hpp>
#include <array>
#include <chrono>
#include <iostream>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
using namespace std::chrono_literals;
"""

PIECE = re.compile(
    r"^[ \t]*```(?:cpp|c\+\+)\b(?P<kind>[^\n]*)\n(?P<block>.*?)^[ \t]*```|<!-- cpp:(?P<hidden>.*?)-->",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^[ \t]*#include\b.*$", re.MULTILINE)


def translation_unit(page):
    text = page.read_text(encoding="utf-8")
    includes, pieces = [], []
    for number, match in enumerate(PIECE.finditer(text)):
        group = "hidden" if match["block"] is None else "block"
        line = text.count("\n", 0, match.start(group)) + 1
        kind = (match["kind"] or "").strip()
        if kind not in ("", "declarations"):
            sys.exit(f"{page}:{line - 1}: a block is ```cpp or ```cpp declarations, not '{kind}'")
        includes += INCLUDE.findall(match[group])
        code = f'\n#line {line} "{page}"\n{INCLUDE.sub("", match[group])}\n'
        if group == "block" and not kind and "int main(" not in code:
            code = f"void statements() {{{code}}}\n"
        # Each namespace stays open, so that later pieces see this one's names and may hide them.
        pieces.append(f"namespace piece_{number} {{{code}")
    return PRELUDE + "\n".join(includes + pieces) + "}" * len(pieces) + "\n"


def main():
    page, *compiler = sys.argv[1:]
    # Inside a namespace, main is an ordinary function that seems to lack its return.
    command = [*compiler, "-fsyntax-only", "-Werror", "-Wno-return-type", "-x", "c++", "-"]
    return subprocess.run(command, input=translation_unit(Path(page)), encoding="utf-8").returncode


if __name__ == "__main__":
    sys.exit(main())
