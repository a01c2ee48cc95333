# GigaSpeech, from --corpus-dir. Training subsets: XS, S, M, L and XL.
corpus: gigaspeech
default_stages: 0 1 2 3 4

train_sets: XS
dev_sets: DEV
test_sets: TEST
text_rules: gigaspeech
scoring_rules: gigaspeech
perturb_speed: true
shuffle: true
split_sets: L XL
shard_seconds: 3600
