"""The Faust worker: transport, tables and topics."""
