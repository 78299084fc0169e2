"""The pages: standings, bots and replays. They are written to a folder, or served live."""
