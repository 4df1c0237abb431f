"""Front ends that translate the programs of other frameworks, op for op, through the tracer."""

from importlib.util import find_spec


def require(package: str, user: str) -> None:
    """Each framework is an optional dependency, in the extra that has its name."""
    if find_spec(package) is None:
        message = f"{user} needs the {package} package; run `pip install 'shoal-mlir[{package}]'`"
        raise ModuleNotFoundError(message, name=package)
