"""Events and predictions as typed columns, and their codecs."""
