"""turnfold beside Kafka Streams and Quix Streams, measured from outside on one broker."""
