"""What operators do to a running pipeline: look at it, grow it, rebuild, erase and redrive."""
