"""The scores that there are. Light enough for planning."""

AUDIT = "audit"
# A stored result is known by its score's place here, so a new one comes last.
SCORES = ("dnsmos", "speech_share", "snr", "loudness", "clipping", "bandwidth", "speaking_rate", AUDIT)
WORSE_IF_HIGHER = ("clipping", AUDIT)
