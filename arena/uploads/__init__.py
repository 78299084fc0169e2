"""Turns what a team hands in, an archive or a single file, into a bot's folder."""
