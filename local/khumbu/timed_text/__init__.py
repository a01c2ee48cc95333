"""Reading text that has times: subtitles, annotations, and transcripts with times in their lines."""
