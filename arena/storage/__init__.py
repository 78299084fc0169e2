"""The arena's private files: results stores, their analysis, and the teams and organiser files."""
