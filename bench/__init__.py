"""Builds the benchmark nets and times Thaw against its peers on them."""
