"""Single ops on large inputs, against TensorFlow."""
