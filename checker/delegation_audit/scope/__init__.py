"""Which plans a change may rest on, and what each of them allows."""
