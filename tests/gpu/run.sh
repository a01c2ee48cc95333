#!/usr/bin/env bash
# Checks each CUDA path against the CPU's, and times it. It uses no network and installs nothing. See --help.
#   tests/gpu/run.sh --pack 3.12   beforehand, elsewhere: puts the few packages that a GPU image lacks in tests/gpu/packages
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
[ -x "$here/../../.venv/bin/python" ] || : "${KHUMBU_PYTHON:=python3}"
# shellcheck source=path.sh
. "$here/../../path.sh"

if [ "${1:-}" = --pack ]; then
  exec "$KHUMBU_PYTHON" -m pip install --quiet --upgrade --no-deps --only-binary :all: --no-compile \
    --python-version "${2:?give the version of Python there}" --target "$here/packages" -r "$here/requirements.txt"
fi
export PYTHONPATH=$KHUMBU_ROOT/local:$KHUMBU_ROOT/tests HF_HUB_OFFLINE=1 OMP_WAIT_POLICY=PASSIVE
exec "$KHUMBU_PYTHON" -m gpu.main "$@"
