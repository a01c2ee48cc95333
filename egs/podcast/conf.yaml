# Conversations from --corpus-dir, as a TTS dataset: clips of one named voice, with codes and phonemes, in Parquet.
corpus: longform
prefix: podcast
default_stages: 0 1 2 3 5 6 10

speakers: find
scores: dnsmos snr clipping other_voice speaker_match
keep: dnsmos>=2.5 clipping<0.01 other_voice<0.25 speaker_match>=0.4
normalize_loudness: -23
sample_rate: 24000
codec: mimi
exports: parquet
