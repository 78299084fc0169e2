"""The live site and registration."""
