"""What an instruction does: its P-code, reduced to a template that the kernels can run."""
