#!/usr/bin/env bash
# The recipe, stage by stage. ./run.sh --help lists the options.
# Every stage redoes only what is stale, so any of them can be rerun, or killed and resumed.
set -euo pipefail

here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=path.sh
. "$here/path.sh"
# shellcheck source=cmd.sh
. "${KHUMBU_SITE:-$here}/cmd.sh"
export KHUMBU_RUN_SH=$$

options=("$@")
run() { "$KHUMBU_PYTHON" "$KHUMBU_ROOT/local/$1" "${@:2}" ${options[@]+"${options[@]}"}; }

for option in "$@"; do
  case $option in
    # Any Python can answer, so nothing is installed for it.
    -h | --help) exec "$(command -v "$KHUMBU_PYTHON" || echo python3)" "$KHUMBU_ROOT/local/plan_run.py" "$@" ;;
  esac
done
"$KHUMBU_ROOT/local/setup_env.sh"

# Checks what the chosen stages need, and gives the numbers of those that have work to do.
{ planned=$(run plan_run.py 3>&1 1>&4); } 4>&1
stage() { [[ " $planned " == *" $1 "* ]]; }
# The stages in the recipe's own local/ that follow a numbered one.
added_after() {
  for word in $planned; do
    if [[ $word == "$1":* ]]; then run run_added_stage.py "${word#*:}"; fi
  done
}
# A stage that fails leaves a report too, with its rejects. One that is killed does not wait for it.
trap 'if (($? == 1)) && stage report; then run make_report.py >/dev/null 2>&1 || true; fi' ERR
set -o errtrace

if stage 0; then
  # download/, or a check of --corpus-dir
  run download_corpus.py
fi
added_after 0

if stage 1; then
  # data/manifests/: recordings and supervisions
  run prepare_manifests.py
fi
added_after 1

if stage 2; then
  # data/normalized/: supervisions with normalised text
  run normalize_text.py
fi
added_after 2

if stage 3; then
  # data/cuts/: a cut for each supervision, and speed copies for training
  run make_cuts.py
fi
added_after 3

if stage 4; then
  # data/fbank/: cuts with features, for ASR
  run compute_fbank.py
fi
added_after 4

if stage 5; then
  # data/codec/: cuts with audio tokens, for TTS and pre-training
  run extract_codec.py
fi
added_after 5

if stage 6; then
  # data/lang_bpe_{V}/, data/lang_char/, and data/tokenized/: the codec's cuts with phonemes
  run prepare_tokens.py
fi
added_after 6

if stage 7; then
  # exp/vq/: the teacher's WER, and a sample of its embeddings
  run sample_teacher.py
fi
added_after 7

if stage 8; then
  # exp/vq/: the quantizer, trained on that sample
  run train_quantizer.py
fi
added_after 8

if stage 9; then
  # data/vq_fbank_layer{L}_cb{N}/: the fbank cuts with codebook indexes, for distillation
  run extract_codebooks.py
fi
added_after 9

if stage 10; then
  # data/kaldi/{set}/: Kaldi data directories; data/hubert/: fairseq's tsv, labels and dictionaries
  run export_data.py
fi
added_after 10

if stage 11; then
  # exp/asr/{tag}/: a DeepSpeech2 student, which also learns the indexes if stage 9 has made them
  run train_student.py
fi
added_after 11

if stage 12; then
  # exp/asr/{tag}/decode/ and exp/asr/RESULTS.md: its error rates, greedy and with an LM
  run decode_student.py
fi
added_after 12

if stage 13; then
  # exp/asr/{tag}/export/: the student as an ONNX model, which runs without khumbu
  run pack_student.py
fi
added_after 13

if stage 14; then
  # exp/pretrain/{tag}/: a HuBERT/MERT model trained on data/hubert/, which can be a --teacher
  run pretrain_hubert.py
fi
added_after 14

trap - ERR
if stage report; then
  # exp/report/index.html: one page on all that the work directory holds
  run make_report.py
fi
