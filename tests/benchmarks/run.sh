#!/usr/bin/env bash
# Times each stage beside the tool that it replaces, first installing those into .venv. See --help.
set -euo pipefail
# shellcheck source=path.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../path.sh"
"$KHUMBU_ROOT/local/setup_env.sh" --dev
if [ "$KHUMBU_PYTHON" = "$KHUMBU_ROOT/.venv/bin/python" ]; then
  "$KHUMBU_PYTHON" -m pip install --quiet --no-deps -r "$KHUMBU_ROOT/tests/benchmarks/requirements.txt"
fi
unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$KHUMBU_ROOT/local:$KHUMBU_ROOT/tests
exec "$KHUMBU_PYTHON" -m benchmarks.main "$@"
