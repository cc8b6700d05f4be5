"""Sources of messages, and their replay."""
