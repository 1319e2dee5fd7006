"""Tables that the commands print."""


def markdown_table(head: list[str], body: list[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
