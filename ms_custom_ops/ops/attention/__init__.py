"""Attention: the public function, and what it runs where we have no kernel."""
