"""Fine-tuning in Thaw and in Keras. docs/training-speed.md has the method."""
