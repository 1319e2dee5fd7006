"""The fine-tuning command: its data, its steps and its output folder."""
