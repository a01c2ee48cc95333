"""Which set each utterance is in, and keeping held-out audio out of training."""
