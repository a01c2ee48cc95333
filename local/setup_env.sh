#!/usr/bin/env bash
# Makes .venv with the pinned packages. Its arguments name extras, as in extras/; --dev gives all, and the tools for tests.
# Where KHUMBU_PYTHON names an environment of the user's own, nothing is installed.
set -euo pipefail
# shellcheck source=path.sh
. "$(dirname "${BASH_SOURCE[0]}")/../path.sh"

fail() {
  echo "khumbu: $*" >&2
  exit 1
}

recent_enough() {
  "$1" -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

venv=$KHUMBU_ROOT/.venv
if [ "$KHUMBU_PYTHON" != "$venv/bin/python" ]; then
  recent_enough "$KHUMBU_PYTHON" || fail "KHUMBU_PYTHON=$KHUMBU_PYTHON is not a Python 3.11 or newer."
  exit 0
fi

lists=(requirements.txt)
for list in "$KHUMBU_ROOT"/extras/*.txt; do
  name=$(basename "$list" .txt)
  # One that is installed follows its pins from then on. cuBLAS comes with the transcriber, which needs it.
  if [[ " $* " == *" ${name/cuda/longform} "* || ${1:-} == --dev || -e $venv/extras/$name.txt ]]; then
    [ ! -f "$list" ] || lists+=("extras/$name.txt")
  fi
done
[ "${1:-}" != --dev ] || lists+=(requirements-dev.txt requirements-references.txt)

# A list's copy in .venv is made last, so an install that was cut short is taken up again.
installed() {
  [ -x "$KHUMBU_PYTHON" ] && cmp -s "$KHUMBU_ROOT/$1" "$venv/$1"
}

# Without wheels, pip would compile for a long time, and then fail.
require_wheels() {
  local lacking='' glibc
  if [ "$(uname -s)" = Darwin ]; then
    [ "$(sw_vers -productVersion | cut -d. -f1)" -ge 14 ] || lacking="macOS before 14"
    [ "$(uname -m)" = arm64 ] || lacking="Intel Macs, or a terminal under Rosetta"
  elif glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null); then
    [ "$(cut -d. -f2 <<<"$glibc")" -ge 28 ] || lacking="$glibc, but only for 2.28 and later"
  fi
  [ -z "$lacking" ] || fail "the pinned packages have no wheels for $lacking. Run khumbu in a container, or make an" \
    "environment with older versions and name it in KHUMBU_PYTHON. See docs/installing.md."
}

for list in "${lists[@]}"; do
  [ "$list" != extras/cuda.txt ] || compgen -G "$venv/lib/python*/site-packages/nvidia" >/dev/null || continue
  installed "$list" && continue
  require_wheels
  mkdir -p "$venv/extras"
  exec 9>"$venv/setup.lock"
  if command -v flock >/dev/null && ! flock -n 9; then
    echo "khumbu: waiting for another run that is setting up $venv"
    flock 9
  fi
  installed "$list" && continue

  if ! "$KHUMBU_PYTHON" -m pip --version >/dev/null 2>&1; then
    base=
    # From 3.13 on, flashlight-text has to be compiled.
    for candidate in python3.12 python3.11 python3 python3.13 python3.14; do
      if [ -z "$base" ] && recent_enough "$candidate"; then base=$candidate; fi
    done
    [ -n "$base" ] || fail "no Python 3.11 or newer is on the PATH. Install one, or name it in KHUMBU_PYTHON."
    echo "khumbu: making $venv with $("$base" --version)"
    # The base interpreter, as python3 may be a half-made .venv's own.
    "$("$base" -c 'import sys; print(sys._base_executable)')" -m venv "$venv" ||
      fail "could not make $venv. On Debian and Ubuntu, install python3-venv."
  fi
  echo "khumbu: installing $list into .venv, which is done once (log: $venv/setup.log)"
  [ "$list" != requirements.txt ] ||
    echo "khumbu: this takes a few minutes. To use an environment of your own instead, set KHUMBU_PYTHON (see path.sh)"
  alone=()
  case $list in requirements-references.txt | extras/*) alone=(--no-deps) ;; esac
  if ! "$KHUMBU_PYTHON" -m pip install ${alone[@]+"${alone[@]}"} -r "$KHUMBU_ROOT/$list" >>"$venv/setup.log" 2>&1; then
    tail -n 15 "$venv/setup.log" >&2
    fail "installing $list failed. Rerun to try again."
  fi
  cp "$KHUMBU_ROOT/$list" "$venv/$list"
done
