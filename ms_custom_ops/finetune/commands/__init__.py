"""The flags of `fine-tune`, `chat`, `evaluate` and `merge`. Each imports MindSpore only when it runs."""
