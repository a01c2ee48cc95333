"""Stage 3: cuts, their speed copies, and the shards that later stages work on."""
