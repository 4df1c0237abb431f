"""Makes random programs, and says with NumPy alone what each must give."""
