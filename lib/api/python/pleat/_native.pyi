from typing import Any

class Error(Exception): ...

version: str

def __getattr__(name: str) -> Any: ...
