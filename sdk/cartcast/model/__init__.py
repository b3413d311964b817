"""The purchase model: its inputs, networks, training, versions and batch scoring."""
