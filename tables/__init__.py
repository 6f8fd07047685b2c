"""What is true: the rules as pure code, and the store that keeps their input."""
