"""TensorFlow Datasets builders, which run without TensorFlow."""
