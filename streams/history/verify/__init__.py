"""Holds the output topics against a replay of the log."""
