#!/usr/bin/env bash
# Runs every long form, and other projects' code on our outputs. Arguments go to pytest.
# Whatever a test lacks, such as a checkout or a scheduler, fails the run: docs/development.md lists them.
set -euo pipefail
export KHUMBU_TEST_LONG=only
exec "$(dirname "${BASH_SOURCE[0]}")/run.sh" "$@"
