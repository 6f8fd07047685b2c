"""The `turnfold` command. One module for each command; each imports its heavy parts only when run."""
