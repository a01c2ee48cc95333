# Five hours of LibriSpeech for training, and two for tuning (OpenSLR 31).
corpus: librispeech
default_stages: 0 1 2 3 4 5 6 7 8 9

train_sets: train-clean-5
dev_sets: dev-clean-2
shard_seconds: 120
# MUSAN is many times the size of this corpus, so it is not downloaded unasked.
musan: false
