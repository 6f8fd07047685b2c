"""The HTTP API and the inspector, which every worker serves."""
