"""One game: admission, the clock, faults and the record."""
