"""Counts, sums, maxima and distinct counts over sliding windows, as the settings declare them."""
