"""A tournament as a whole, which joins its file, its teams, its store and its folder."""
