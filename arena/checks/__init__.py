"""The conformance check, the comparison of two bots, and verification."""
