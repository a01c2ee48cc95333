# WenetSpeech4TTS, from --corpus-dir.
corpus: wenetspeech4tts
default_stages: 0 1 2 3 5 6

train_sets: train
dev_sets: dev
test_sets: test
dev_fraction: 0.001
test_fraction: 0.001
shard_seconds: 3600
text_extractor: pypinyin_initials_finals
token_types: char phonemes
lm_unit: char
musan: false
