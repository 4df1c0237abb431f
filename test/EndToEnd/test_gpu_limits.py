"""Programs at the limits of CUDA, which are too large to simulate."""


def test_more_than_32_bits_of_elements_assemble(assemble):
    big = "tensor<70001x70001xi8>"
    assemble(
        f"""func.func @main(%x: {big}, %start: tensor<i8>) -> ({big}, tensor<i8>) {{
          %y = linalg.transpose ins(%x : {big}) outs(%x : {big}) permutation = [1, 0]
          %sum = linalg.reduce {{arith.addi}} ins(%x : {big}) outs(%start : tensor<i8>)
            dimensions = [0, 1]
          return %y, %sum : {big}, tensor<i8>
        }}""",
        "--replicas=1",
    )


def test_too_many_parameters_are_refused(tools):
    count = 4100
    scalars = "\n".join(f"%s{i + 1} = arith.muli %s{i}, %s{i} : index" for i in range(count))
    sums = "\n".join(f"%t{i + 1} = arith.xori %t{i}, %s{i} : index" for i in range(count))
    lowered = f"""module attributes {{shoal.replicas = 2}} {{
      func.func @main(%x: memref<index> {{shoal.output}}, %pool: memref<0xi8> {{shoal.pool}})
          -> memref<index> attributes {{shoal.pool_bytes = 0}} {{
        %s0 = shoal.rank
        {scalars}
        linalg.map outs(%x : memref<index>) (%t0: index) {{
          {sums}
          linalg.yield %t{count} : index
        }}
        return %x : memref<index>
      }} }}"""
    done = tools.call("shoal-compile", tools.source(lowered), "--target=a100", status=1)
    assert "fit CUDA's 32764 bytes of parameters, but they take 32808" in done.stderr
