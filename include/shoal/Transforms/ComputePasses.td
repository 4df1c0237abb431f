// The passes that turn a program's computing into fused kernels.
