"""Compiled programs, and the arrays that they keep on the replicas."""
