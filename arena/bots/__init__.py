"""Builds, starts and reaches the contestants' bots, and waits until they answer."""
