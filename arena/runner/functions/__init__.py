"""Playing Python functions with no HTTP, each game within one worker process."""
