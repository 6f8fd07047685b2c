"""A local Apache Kafka, started from Apache's own jars."""
