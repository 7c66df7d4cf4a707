"""What every package stands on: compilation, input checks and running chunks of work."""
