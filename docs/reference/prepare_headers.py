#!/usr/bin/env python3
"""Usage: prepare_headers.py FROM TO

Copies the headers as Doxygen should see them: without internals, and with a comment on each overload. It relies on the
layout that clang-format gives."""

import re
import sys
from pathlib import Path

# Internal classes whose public members are those of public classes.
BASES = "fiber_handle|future_base|socket_base|stream_base"
BASE = re.compile(rf"^(?:///[^\n]*\n)*class (?:{BASES})\b[^;\n]*\{{\n.*?^\}};\n", re.M | re.S)

# A namespace with one short declaration has no closing comment.
INTERNALS = re.compile(r"^(namespace ((?:twill::)?detail) \{\n)(?:[^{}]*\n\}$|.*?^\}  // namespace \2$)", re.M | re.S)
SPECIALISATION = re.compile(r"^(?:///.*\n)*template <.*>\n(?:struct|inline constexpr bool) std::.*\n", re.M)
DIRECTIVE = re.compile(r"^#(?:.*\\\n)*.*\n", re.M)

# A comment, and the declarations at its depth that follow with no gap.
COMMENTED = re.compile(r"^(?P<comment>(?:(?P<indent> *)///[^\n]*\n)+)(?P<code>(?:(?P=indent)(?! *//)[^\n]+\n)+)", re.M)
FUNCTION = re.compile(r"(?<![\w:<])(?!requires|decltype|sizeof)(operator\S+?|~?\w+)\(")


def without_internals(match):
    bases = "".join(BASE.findall(match[0]))
    return f"{match[1]}{bases}}}" if bases else ""


def with_shared_comment(match):
    """One comment may cover several functions. Overloads get a copy of it, and the others a link to the first."""
    indent = match["indent"]
    first, *others = re.split(rf"(?<=[;}}]\n)(?={indent}[^ }}])", match["code"])
    leader = FUNCTION.search(first)
    if leader is None or re.search(r"^ *(class|struct|namespace) ", first, re.M):
        return match[0]
    text = match["comment"] + first
    for declaration in others:
        function = FUNCTION.search(declaration)
        if function:
            text += match["comment"] if function[1] == leader[1] else f"{indent}/// See {leader[1]}().\n"
        text += declaration
    return text


def prepared(text, is_internal):
    """The header's new text, or None if it has nothing public."""
    text = SPECIALISATION.sub("", INTERNALS.sub(without_internals, text))
    if is_internal:
        text = DIRECTIVE.sub("", text)
        if "///" not in text or not re.search(r"^(enum )?class \w+[^;\n]*\{", text, re.M):
            return None
    return COMMENTED.sub(with_shared_comment, text.replace(" protected:\n", " private:\n"))


def main():
    source, target = map(Path, sys.argv[1:])
    for header in source.rglob("*.h*"):
        name = header.relative_to(source)
        text = prepared(header.read_text(encoding="utf-8"), "detail" in name.parts)
        if text is not None:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
