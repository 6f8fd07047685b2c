"""What goes over the wire: Avro schemas, typed records and their codecs."""
