"""Programs that several tests of `shoal.compile` run."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import shoal

SUM = """
func.func @main(%x: tensor<3xf32> {shoal.name = "x"}) -> tensor<3xf32> {
  %sum = shoal.all_reduce add %x : tensor<3xf32>
  return %sum : tensor<3xf32>
}"""

# Returns the next state, w + g, and then g.
ACCUMULATE = """
func.func @main(%w: tensor<3xf32> {shoal.next = 0, shoal.name = "w"},
                %g: tensor<3xf32> {shoal.name = "g"}) -> (tensor<3xf32>, tensor<3xf32>) {
  %next = arith.addf %w, %g : tensor<3xf32>
  return %next, %g : tensor<3xf32>, tensor<3xf32>
}"""

# Averages its state over the replicas as often as it is told to.
LOOP = """
func.func @main(%w: tensor<3xf32> {shoal.next = 0},
                %n: tensor<index> {shoal.shared = #shoal.group<all>}) -> tensor<3xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %trip_count = tensor.extract %n[] : tensor<index>
  %last = scf.for %i = %zero to %trip_count step %one iter_args(%v = %w) -> tensor<3xf32> {
    %mean = shoal.all_reduce mean %v : tensor<3xf32>
    scf.yield %mean : tensor<3xf32>
  }
  return %last : tensor<3xf32>
}"""
FOREVER = 2**62


def identity(piece, given="", returned=None):
    """Returns its argument, a `tensor<piece>`. The last two are attributes."""
    returned = given if returned is None else returned
    return f"""
    func.func @main(%x: tensor<{piece}> {{{given}}}) -> (tensor<{piece}> {{{returned}}}) {{
      return %x : tensor<{piece}>
    }}"""


def cut(dim, size, over="all"):
    return f"#shoal.cut<dim {dim} of {size} over <{over}>>"


def split(*cuts):
    return f"shoal.split = [{', '.join(cuts)}]"


def alone(function, *arguments, **options):
    """Returns the one array that `function` gives on one replica."""
    annotations = {"inputs": shoal.shared(), "outputs": shoal.shared()}
    return np.asarray(shoal.jit(function, replicas=1, **annotations, **options)(*arguments))


def run_python(script, *, prefix=(), env=None):
    """Runs a script that may use these programs, and returns what it printed."""
    path = os.pathsep.join([str(Path(shoal.__file__).parents[1]), str(Path(__file__).parents[1])])
    header = "import numpy as np, shoal\nfrom Python.programs import *\n"
    done = subprocess.run(
        [*prefix, sys.executable, "-c", header + textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": path} | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
