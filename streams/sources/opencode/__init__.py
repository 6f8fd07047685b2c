"""OpenCode and Kilo: bus events in any of their wrappers, exports and message lists."""
