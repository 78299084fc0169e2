"""Reaches, builds, starts and wakes the contestants' bots."""
