"""Friend files: weights, jets and MET, entry for entry with another file, as a NanoAOD tree or as Parquet."""
