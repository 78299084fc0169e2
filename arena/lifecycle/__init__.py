"""A round's life as a pure state machine: the events that can happen, and what each one changes."""
