"""The wire protocol, version 1: its messages, their parsing and their JSON Schema."""
