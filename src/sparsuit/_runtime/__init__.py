"""What every package stands on: compilation, input checks and running blocks of work."""
