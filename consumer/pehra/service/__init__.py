"""Wires the stages to their topics: start-up, warm start and the operator's commands."""
