"""Clients, topics, transactions and the runner. Nothing here knows a stage by name."""
