"""Steps that change a cut's span, audio, text or speaker."""
