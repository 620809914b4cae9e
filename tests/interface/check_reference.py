#!/usr/bin/python3
"""Usage: check_reference.py TAG_FILE. Fails if Doxygen's index lacks a public name, or lists an internal one."""

import re
import sys
from xml.etree import ElementTree

from clang.cindex import CursorKind
from public_names import HEADERS, parse, public_declarations, public_macros


def plain(name):
    """Without spaces and template arguments, on which Doxygen and libclang differ."""
    name = name.replace(" ", "")
    return name if "operator" in name else re.sub(r"<.*?>", "", name)


def documented_names(tag_file):
    for compound in ElementTree.parse(tag_file).getroot():
        scope = "" if compound.get("kind") == "file" else compound.findtext("name") + "::"
        yield plain(scope[:-2])
        yield from (plain(scope) + plain(member.findtext("name")) for member in compound.iter("member"))


def main():
    documented = set(documented_names(sys.argv[1]))
    # The index has neither enumerators nor types that are only declared, and lists an inherited member under its base.
    public = {name for _, name in public_macros()}
    for scope, cursor in public_declarations(parse(HEADERS)):
        owner = cursor.semantic_parent
        if cursor.kind == CursorKind.ENUM_CONSTANT_DECL or (cursor.type.get_size() < -1 and not scope):
            continue
        if owner.semantic_parent and owner.semantic_parent.spelling == "detail":
            scope = f"twill::detail::{owner.spelling}::"
        public.add(scope + plain(cursor.spelling))

    bases = {name.split("::")[2] for name in public if name.startswith("twill::detail::")}
    internal = {name for name in documented if name.startswith("twill::detail::") and name.split("::")[2] not in bases}
    for name in sorted(public - documented):
        print(f"The reference lacks {name}.")
    for name in sorted(internal):
        print(f"The reference lists {name}, which is internal.")
    return 1 if public - documented or internal else 0


if __name__ == "__main__":
    sys.exit(main())
