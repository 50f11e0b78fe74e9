"""Random histories in real git, a plain reference for them, and the trial that holds the product to both."""
