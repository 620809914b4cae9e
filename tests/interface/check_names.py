#!/usr/bin/python3
"""Fails if this folder's program misses a public name or overload, or uses an internal name.

An internal name that strays out of twill::detail is therefore reported too. libclang's module is installed for the
system's Python."""

import re
import sys

from public_names import HEADERS, PROGRAM, identity, parse, public_declarations, public_macros, used_by_program


def main():
    cursors = parse(HEADERS + PROGRAM)
    used = used_by_program(cursors)
    public = {identity(cursor): (scope, cursor) for scope, cursor in public_declarations(cursors)}
    missed = [
        f"{cursor.location.file}:{cursor.location.line}: {scope}{cursor.displayname}"
        for key, (scope, cursor) in public.items()
        if key not in used
    ]
    text = "".join(file.read_text(encoding="utf-8") for file in PROGRAM)
    macros = list(public_macros())
    missed += [f"{header}: {name}" for header, name in macros if not re.search(rf"\b{name}\b", text)]
    for place in missed:
        print(f"{place} is public, and tests/interface does not use it. Use it there, or make it internal.")

    internal = sorted(set(re.findall(r"\bdetail::\w+", text)))
    for name in internal:
        print(f"tests/interface uses {name}, which is internal.")
    if missed or internal or not public:
        return 1
    print(f"ok: tests/interface uses all {len(public) + len(macros)} public names and overloads")
    return 0


if __name__ == "__main__":
    sys.exit(main())
