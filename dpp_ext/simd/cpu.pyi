supported: tuple[str, ...]
variant: str
