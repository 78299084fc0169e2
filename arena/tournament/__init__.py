"""From a tournament file, through the schedule and the runner, to the store."""
