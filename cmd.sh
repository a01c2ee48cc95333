# shellcheck shell=bash
# Where jobs run: the only file that a site edits. --cmd overrides it for one run.
#
# Empty means the local pool: one worker for each core of this machine. Anything else is a
# Kaldi-style launcher with its options, such as "run.pl", found in local/bin or on the PATH.

export train_cmd=""  # shards that need no model
export cuda_cmd=""   # shards that run EnCodec or a teacher; if empty, train_cmd
export decode_cmd="" # kept for decoding; no stage uses it yet

# Where the site keeps its corpora, so that nobody has to give --corpus-dir or --musan-dir.
# export KHUMBU_LIBRISPEECH_DIR=/corpora/LibriSpeech
# export KHUMBU_GIGASPEECH_DIR=/corpora/GigaSpeech
# export KHUMBU_MUSAN_DIR=/corpora/musan
