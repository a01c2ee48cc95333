#!/usr/bin/env bash
# One job of an array: run_job.sh MODULE INTERPRETER FOLDER INDEX, with both paths percent-encoded.
printf -v khumbu_python '%b' "${2//%/\\x}"
printf -v khumbu_folder '%b' "${3//%/\\x}"
khumbu_library=$PWD/local
khumbu_command=("$khumbu_python" -P -m "$1" "$khumbu_folder" "$4")

if [ -n "${KHUMBU_PROLOGUE:-}" ]; then
  # On a shared file system it may show late.
  until [ -f "$khumbu_folder/prologue.sh" ] || ((SECONDS > 60)); do sleep 1; done
  # shellcheck source=/dev/null
  . "$khumbu_folder/prologue.sh" || exit
fi
export PYTHONPATH="$khumbu_library${PYTHONPATH:+:$PYTHONPATH}"
exec "${khumbu_command[@]}"
