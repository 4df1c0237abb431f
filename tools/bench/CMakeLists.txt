# The native halves of the benchmarks. Each is driven by the script of its name.
