"""Markdown tables, printed as they are measured."""


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")
