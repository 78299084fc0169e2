"""The HTTP client that talks to bots. It limits memory use, and its callers limit the time."""
