# AISHELL-1 (OpenSLR 33).
corpus: aishell
default_stages: 0 1 2 3 5 6

train_sets: train
dev_sets: dev
test_sets: test
shard_seconds: 1800
text_extractor: pypinyin_initials_finals
token_types: char phonemes
lm_unit: char
musan: false
