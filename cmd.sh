# shellcheck shell=bash
# Where jobs run: the only file that a site edits. --cmd or --dask overrides it for one run.
# docs/grid.md has one of these for each kind of site.
#
# Empty means the local pool: one worker for each core of this machine. Anything else is a
# Kaldi-style launcher with its options, such as "queue.pl --mem 4G", in local/bin or on the PATH.

export train_cmd=""  # shards that need no model
export cuda_cmd=""   # training, and shards that run a model; if empty, train_cmd
export decode_cmd="" # the student's searches; if empty, train_cmd

# Or Dask, in place of those: local, sge, slurm, or a running cluster's address or scheduler file.
export dask_cluster=""
export dask_options=""      # what each job asks of the grid, such as "queue=long memory=8GB"
export dask_cuda_options="" # the same for EnCodec or a teacher; if empty, dask_options

# The most seconds that a file written on one machine takes to show on another.
# export KHUMBU_FILE_DELAY=4

# Where the site keeps its corpora, so that nobody has to give --corpus-dir or --musan-dir.
# export KHUMBU_LIBRISPEECH_DIR=/corpora/LibriSpeech
# export KHUMBU_GIGASPEECH_DIR=/corpora/GigaSpeech
# export KHUMBU_MUSAN_DIR=/corpora/musan
