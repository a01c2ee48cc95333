# shellcheck shell=bash
# Where jobs run: the only file that a site edits. --cmd overrides it for one run.
#
# Empty means the local pool: one worker for each core of this machine. Anything else is a
# Kaldi-style launcher with its options, such as "run.pl", found in local/bin or on the PATH.

export train_cmd=""  # shards that need no model
export cuda_cmd=""   # shards that run EnCodec or a teacher; if empty, train_cmd
export decode_cmd="" # kept for decoding; no stage uses it yet
