"""How events move: the worker, sources, clients, replay and the command line."""
