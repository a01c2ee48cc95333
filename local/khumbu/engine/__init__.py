"""The shard engine: stamped tasks, atomic outputs, locks and accounts. It knows nothing of speech."""
