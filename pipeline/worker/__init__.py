"""The Faust worker. app.py is the place to start."""
