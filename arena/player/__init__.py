"""The player of `arena serve --play`: a process that plays whatever is due, for weeks on end."""
