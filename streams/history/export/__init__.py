"""Keeps a folder of Parquet tables up to date with history."""
