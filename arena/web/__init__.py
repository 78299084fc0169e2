"""The live site: its public pages, and those on which teams enter. Templates are in arena/site."""
