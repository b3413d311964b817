"""What leaves cartcast: the ONNX model, the function zip, tags and scores sent back."""
