"""Finds twill's public declarations with libclang, and those of them that this folder's program uses."""

import re
from pathlib import Path

from clang.cindex import AccessSpecifier, CursorKind, Diagnostic, Index

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
HEADERS = sorted([*INCLUDE.glob("twill/*.hpp"), *INCLUDE.glob("colib/*.h")])
PROGRAM = sorted(Path(__file__).resolve().parent.glob("*.cpp"))

CLASSES = {CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL, CursorKind.UNION_DECL, CursorKind.CLASS_TEMPLATE}
NAMED = CLASSES | {
    CursorKind.CONCEPT_DECL,
    CursorKind.CONSTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
    CursorKind.CXX_METHOD,
    CursorKind.ENUM_CONSTANT_DECL,
    CursorKind.ENUM_DECL,
    CursorKind.FIELD_DECL,
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.TYPE_ALIAS_DECL,
    CursorKind.TYPE_ALIAS_TEMPLATE_DECL,
    CursorKind.TYPEDEF_DECL,
    CursorKind.VAR_DECL,
}
SCOPES = CLASSES | {CursorKind.ENUM_DECL, CursorKind.FRIEND_DECL, CursorKind.LINKAGE_SPEC, CursorKind.NAMESPACE}

# The names that docs/compatibility.md keeps for internals, and the sanitizers' and libc's own.
RESERVED = re.compile(r"twill_|TWILL_(?!VERSION)|__")


def parse(files):
    """The top-level declarations that are twill's or the program's, with `files` as one translation unit."""
    text = "".join(f'#include "{file}"\n' for file in files)
    flags = ["-std=c++20", "-w", f"-I{INCLUDE}", f"-I{INCLUDE}/colib"]
    unit = Index.create().parse("all.cpp", flags, unsaved_files=[("all.cpp", text)])
    errors = [str(each) for each in unit.diagnostics if each.severity >= Diagnostic.Error]
    if errors:
        raise SystemExit("\n".join(errors))
    return [each for each in unit.cursor.get_children() if is_under(each, ROOT)]


def is_under(cursor, folder):
    return cursor.location.file is not None and cursor.location.file.name.startswith(f"{folder}/")


def identity(cursor):
    """The same for all declarations of one thing, and for a template's member and its instances."""
    place = (cursor.get_definition() or cursor.canonical).location
    return place.file and place.file.name, place.offset


def is_implied(cursor):
    """Whether programs use it without naming it. The program checks copies and moves by concepts instead."""
    if cursor.kind == CursorKind.CONSTRUCTOR and (cursor.is_copy_constructor() or cursor.is_move_constructor()):
        return True
    return cursor.spelling == "operator=" or cursor.spelling.startswith("<deduction guide")


def is_deleted(cursor):
    """libclang can tell that only of a method that is no template, so this reads the declaration."""
    source = Path(cursor.location.file.name).read_bytes()
    return re.match(rb"[^;{]*=\s*delete;", source[cursor.location.offset :]) is not None


def is_foreign(cursor):
    """Whether it only befriends or specialises what is declared elsewhere."""
    if cursor.kind == CursorKind.FRIEND_DECL:
        return not any(each.is_definition() for each in cursor.get_children())
    return cursor.kind in CLASSES and cursor.semantic_parent.spelling == "std"


def declarations(cursors, outer=""):
    """Yields (scope, cursor) for all that a program can name outside twill::detail, inherited members included."""
    for cursor in cursors:
        if cursor.access_specifier == AccessSpecifier.PRIVATE and cursor.kind != CursorKind.FRIEND_DECL:
            continue
        if RESERVED.match(cursor.spelling) or (cursor.kind == CursorKind.NAMESPACE and cursor.spelling == "detail"):
            continue
        if is_foreign(cursor):
            continue
        scope = outer
        if cursor.kind in CLASSES and cursor.semantic_parent != cursor.lexical_parent:  # Defined out of line.
            scope += f"{cursor.semantic_parent.spelling}::"
        if cursor.kind == CursorKind.CXX_BASE_SPECIFIER:
            yield from inherited(cursor.referenced, scope)
        if cursor.kind in NAMED and not is_implied(cursor) and not is_deleted(cursor):
            yield scope, cursor
        if cursor.kind in SCOPES:
            inner = f"{scope}{cursor.spelling}::" if cursor.spelling else scope
            yield from declarations(cursor.get_children(), inner)


def inherited(base, scope):
    """The public members of an internal base class."""
    if is_under(base, INCLUDE):
        members = [each for each in base.get_children() if each.access_specifier == AccessSpecifier.PUBLIC]
        yield from declarations([each for each in members if each.kind != CursorKind.CONSTRUCTOR], scope)


def public_declarations(cursors):
    return list(declarations(each for each in cursors if is_under(each, INCLUDE)))


def public_macros():
    """Yields (header, name)."""
    for header in sorted(INCLUDE.rglob("*.h*")):
        names = re.findall(r"^\s*#\s*define\s+(\w+)", header.read_text(encoding="utf-8"), re.MULTILINE)
        yield from ((header, name) for name in names if not RESERVED.match(name))


def used_by_program(cursors):
    nodes = (node for each in cursors if not is_under(each, INCLUDE) for node in each.walk_preorder())
    return {identity(target) for target in (node.referenced for node in nodes) if target is not None}
