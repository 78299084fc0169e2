"""The pages, and every template. They are written to a folder, or served by `arena.web`."""
