"""Fine-tuning a teacher on the corpus, and labelling the cuts that have no text."""
