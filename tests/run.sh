#!/usr/bin/env bash
# Runs the tests, first making .venv if need be. Arguments go to pytest.
# Tests on real speech run when KHUMBU_TEST_CORPORA names a folder of it; see docs/development.md.
set -euo pipefail
# shellcheck source=path.sh
. "$(dirname "${BASH_SOURCE[0]}")/../path.sh"
"$KHUMBU_ROOT/local/setup_env.sh" --dev

parallel=()
if "$KHUMBU_PYTHON" -c 'import xdist' 2>/dev/null; then
  # More than two cores' worth, since the tests of schedulers mostly wait.
  parallel=(--numprocesses 3 --dist loadfile --no-loadscope-reorder)
fi
if [ -n "${KHUMBU_TEST_CORPORA:-}" ]; then
  KHUMBU_TEST_CORPORA=$(cd "$KHUMBU_TEST_CORPORA" && pwd)
fi
# The tests start hundreds of interpreters, which should not each compile the library again.
unset PYTHONDONTWRITEBYTECODE
cd "$KHUMBU_ROOT"
exec "$KHUMBU_PYTHON" -m pytest ${parallel[@]+"${parallel[@]}"} "$@"
