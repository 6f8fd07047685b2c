"""Typed clients for applications that write events and read the topics."""
