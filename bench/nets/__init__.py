"""Networks with seeded weights, built with TensorFlow: the benchmark nets and the stand-ins."""
