"""`ms-custom-ops bench`: our operators beside the alternatives, in one run."""
