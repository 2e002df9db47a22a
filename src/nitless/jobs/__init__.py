"""The work of the service: one file for each kind of job, and what they share."""
