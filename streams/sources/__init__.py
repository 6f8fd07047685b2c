"""Files and streams, as producers write them, turned into events. `reading.read_file` is the way in."""
