"""What every layer stands on: compilation, threads, exact sums and safe file writes."""
