"""Users' files as sources: JSON Lines, CSV and Parquet."""
