"""The basis, the update rule, drift, versions and the model file."""
