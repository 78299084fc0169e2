"""The private SQLite files: the results store and the teams file."""
