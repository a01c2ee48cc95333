# Untranscribed audio, from --corpus-dir, to a MERT-style model.
corpus: custom
default_stages: 0 1 2 3 5 10 14

prefix: music
corpus_format: audio
musan: false
exports: hubert
sample_rate: 24000
