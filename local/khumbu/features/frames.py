"""The frames of fbank features, for code that must not import their arithmetic."""

SAMPLING_RATE = 16000
HOP = 160
