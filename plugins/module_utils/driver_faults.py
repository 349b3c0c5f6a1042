"""The first words of the fault messages that a healthy machine also shows while its driver is being built."""

MISMATCH = "Driver and library mismatch"
NOT_BOUND = "No GPU is bound to the NVIDIA driver"
NOT_LOADED = "The NVIDIA driver is not loaded"
FEWER_BOUND = "Not every GPU is bound to its driver"

WHILE_BUILDING = (MISMATCH, NOT_BOUND, NOT_LOADED, FEWER_BOUND)
