# LibriSpeech (OpenSLR 12), with the teacher and layer that icefall distils from.
corpus: librispeech
default_stages: 0 1 2 3 4 5 6 7 8 9

train_sets: train-clean-100
dev_sets: dev-clean dev-other
test_sets: test-clean test-other
perturb_speed: true
shard_seconds: 1800
teacher: facebook/hubert-xlarge-ls960-ft
embedding_layer: 36
