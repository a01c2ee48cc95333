# Synthetic speech, small enough for every stage to run in minutes on a laptop.
corpus: demo
self_sufficient: true

train_sets: train
dev_sets: dev
test_sets: test
perturb_speed: true
shard_seconds: 20
codec: auto
codec_model: kyutai/mimi
musan: false
preset: demo
pretrain_preset: demo
sample_rate: 24000
# A teacher of real speech gets about 40% of these words wrong, which is too near the default limit.
max_teacher_wer: 75
