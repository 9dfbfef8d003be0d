"""The aggregates over sliding windows that the settings declare."""
