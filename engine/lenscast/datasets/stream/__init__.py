"""Lazy input pipelines, with tf.data's names and meanings. `plain` has all the logic, and `dataset` adds torch."""
