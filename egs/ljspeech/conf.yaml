# LJ Speech 1.1. It has no sets of its own; these fractions hold out about 200 and 400 clips.
corpus: ljspeech
default_stages: 0 1 2 3 5 6

train_sets: train
dev_sets: dev
test_sets: test
dev_fraction: 0.015
test_fraction: 0.03
musan: false
