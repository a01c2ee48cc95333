# LibriTTS (OpenSLR 60).
corpus: libritts
default_stages: 0 1 2 3 5 6

train_sets: train-clean-100 train-clean-360 train-other-500
dev_sets: dev-clean dev-other
test_sets: test-clean test-other
shard_seconds: 1800
musan: false
