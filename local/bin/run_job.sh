#!/usr/bin/env bash
# One job of an array: run_job.sh MODULE INTERPRETER FOLDER INDEX PATIENCE, with both paths percent-encoded.
printf -v khumbu_python '%b' "${2//%/\\x}"
printf -v khumbu_folder '%b' "${3//%/\\x}"
khumbu_library=$(CDPATH='' cd -P -- "${0%/*}/.." && pwd)
khumbu_command=("$khumbu_python" -P -m "$1" "$khumbu_folder" "$4")

# On a shared file system the folder may show late.
until [ -f "$khumbu_folder/prologue.sh" ]; do
  if ((SECONDS > $5)); then
    echo "$(uname -n) does not see $khumbu_folder: the run has ended, or the work directory is not shared."
    exit 1
  fi
  sleep 1
  ls "${khumbu_folder%/*}" "$khumbu_folder" >/dev/null 2>&1
done
# shellcheck source=/dev/null
. "$khumbu_folder/prologue.sh" || exit
export PYTHONPATH="$khumbu_library${PYTHONPATH:+:$PYTHONPATH}"
exec "${khumbu_command[@]}"
