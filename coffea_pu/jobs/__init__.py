"""The one loop over events: a source, an execution, a function of a chunk, and a sink."""
