# shellcheck shell=bash
# The interpreter, the PATH and thread limits. Safe to source from any directory, on grid nodes too.

KHUMBU_ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")" && pwd -P)

# To use an environment of your own (conda, a cluster module, your own CUDA torch), activate it
# here and name its interpreter, or export KHUMBU_PYTHON before a run. Nothing is then installed.
#   module load python/3.12
#   KHUMBU_PYTHON=python3
: "${KHUMBU_PYTHON:=$KHUMBU_ROOT/.venv/bin/python}"
export KHUMBU_ROOT KHUMBU_PYTHON

case $KHUMBU_PYTHON in
  */*) khumbu_path=$KHUMBU_ROOT/local/bin:${KHUMBU_PYTHON%/*} ;;
  *) khumbu_path=$KHUMBU_ROOT/local/bin ;;
esac
case :$PATH: in
  *:"$khumbu_path":*) ;;
  *) export PATH=$khumbu_path:$PATH ;;
esac
unset khumbu_path

# So that your own programs can import khumbu from a checkout.
if [ -d "$KHUMBU_ROOT/local/khumbu" ] && [[ :${PYTHONPATH:-}: != *:"$KHUMBU_ROOT/local":* ]]; then
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$KHUMBU_ROOT/local
fi

# File names are UTF-8, whatever locale a grid node has.
export PYTHONUTF8=1

# Work is spread over processes, so each library keeps to one thread.
export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
