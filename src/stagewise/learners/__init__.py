"""Weak learners: each prepares once for given rows, then fits gradients again and again."""
