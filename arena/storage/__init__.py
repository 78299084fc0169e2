"""The private files: a round's results store and its analysis, and the teams and organiser files."""
