"""A class for each kind of stream, and the choice between them."""
