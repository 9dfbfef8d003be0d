"""SQL conditions over a batch of payments, for rules and for an aggregate's `where`."""
