"""Where the outputs of chunks go: into sums, a stream of events, or friend files."""
