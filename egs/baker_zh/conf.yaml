# Baker (BZNSYP), which is for non-commercial use. These fractions hold out 200 and 400 clips.
corpus: baker_zh
default_stages: 0 1 2 3 5 6

train_sets: train
dev_sets: dev
test_sets: test
dev_fraction: 0.02
test_fraction: 0.04
text_rules: prosody unicode quotes
text_extractor: pypinyin_initials_finals
token_types: char phonemes
lm_unit: char
musan: false
