"""The operators. Each file has the public function, its gradient and its unfused reference."""
