"""Folds history again, from files or from the `log` topic, with no worker: replay, diff, export, verify."""
