"""The proxy through which a sandbox reaches the forge, the model and allowed hosts."""
