# shellcheck shell=bash
# Helpers of scripts/check-install, which sets $work to a temporary folder.

fail() { echo "check-install: $*" >&2; exit 1; }

# Shows a command's output only if it fails. It is in $work/log afterwards.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; fail "failed: $*"; }; }

# configure SOURCE BUILD [OPTION...]
configure() { quietly cmake -G Ninja -S "$1" -B "$2" "${@:3}"; }

# build BUILD [TARGET...]
build() { quietly ninja -j "$(nproc)" -C "$@"; }

# expect_greeting LABEL COMMAND...
expect_greeting() {
  local greeting
  greeting=$(timeout 60 "${@:2}") || fail "$1: the program failed"
  [[ $greeting == twill\ *\ says\ 42 ]] || fail "$1: the program printed '$greeting'"
  echo "ok: $1"
}

# expect_success LABEL COMMAND...
expect_success() {
  quietly timeout 60 "${@:2}"
  echo "ok: $1"
}

# A file that says nothing of its stack gets an executable one, so each must say RW.
expect_no_executable_stack() {
  local file
  for file in "$@"; do
    [[ $(readelf -lW "$file" | grep GNU_STACK) == *' RW  '* ]] || fail "$file has an executable stack"
  done
}
