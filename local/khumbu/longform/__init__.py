"""From a long recording, and whatever text it has, to utterances."""
