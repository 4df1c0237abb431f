"""Programs that return their arguments, so that only the files are under test."""

SHARED = "shoal.shared = #shoal.group<all>"


def echo(*tensors, replicas=2):
    """Each tensor is a type such as "3xf32", or that with its argument and result attributes."""
    tensors = [(t, "", "") if isinstance(t, str) else t for t in tensors]
    arguments = ", ".join(f"%a{i}: tensor<{t}> {{{a}}}" for i, (t, a, _) in enumerate(tensors))
    results = ", ".join(f"tensor<{t}> {{{r}}}" for t, _, r in tensors)
    values = ", ".join(f"%a{i}" for i in range(len(tensors)))
    types = ", ".join(f"tensor<{t}>" for t, _, _ in tensors)
    return f"""module attributes {{shoal.replicas = {replicas}}} {{
  func.func @main({arguments}) -> ({results}) {{
    return {values} : {types}
  }}
}}
"""


def named(name, tensor):
    return (tensor, f'shoal.name = "{name}"', f'shoal.name = "{name}"')
