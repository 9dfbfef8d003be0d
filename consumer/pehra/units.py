"""Lengths of time, which Pehra counts in milliseconds, and its usual currency."""

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

DEFAULT_CURRENCY = "INR"
