"""Finding and masking secrets in what is about to be sent. No verdict on a stored plan may rest on this."""
