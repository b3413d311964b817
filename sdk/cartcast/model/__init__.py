"""What a model is given and gives back, the default model, and batch scoring."""
