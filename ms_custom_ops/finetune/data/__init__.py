"""From files of conversations or text to packed rows of tokens. Nothing here holds a whole file."""
