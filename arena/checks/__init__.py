"""`arena check` and `arena compare`."""
