"""HTTP: a thin front that writes to the same topics as any other producer, and reads the same scores."""
