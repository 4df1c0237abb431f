shoal_add_backend(DEPENDS Cpu)
