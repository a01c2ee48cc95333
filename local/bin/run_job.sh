#!/usr/bin/env bash
# One job of an array: run_job.sh INTERPRETER FOLDER INDEX, with both paths percent-encoded.
set -eu
printf -v python '%b' "${1//%/\\x}"
printf -v folder '%b' "${2//%/\\x}"
# A scheduler may pass on nothing but PATH.
export PYTHONPATH="$PWD/local${PYTHONPATH:+:$PYTHONPATH}" PYTHONUTF8=1 KHUMBU_WORKER=$3
exec "$python" -P -m khumbu.executors.worker job "$folder/$3.json"
