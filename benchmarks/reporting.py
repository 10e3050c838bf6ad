"""How the benchmarks print a figure."""


def show(figure: str, value: float | str, target: str = "") -> None:
    text = value if isinstance(value, str) else f"{value:.2f}"
    print(f"{figure:<72}{text:>10}   {target and 'target ' + target}".rstrip(), flush=True)
