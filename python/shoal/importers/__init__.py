"""Front ends that translate the programs of other frameworks, op for op, through the tracer."""
