// RUN: shoal-opt %s --shoal-set-target='target=h100 remarks' | FileCheck %s --check-prefix=GPU
// RUN: shoal-opt %s --shoal-set-target=backend=mpi | FileCheck %s --check-prefix=MPI
// RUN: shoal-opt %s --shoal-set-target | FileCheck %s --check-prefix=CPU
// RUN: echo '{"format": 1, "base": "a100", "name": "mine"}' > %t.json
// RUN: shoal-opt %s --shoal-set-target=target=%t.json | shoal-opt | FileCheck %s --check-prefix=FILE
// RUN: not shoal-opt %s --shoal-set-target='target=h100 backend=mpi' 2>&1 | FileCheck %s --check-prefix=WRONG

// GPU: module attributes {shoal.remarks, shoal.target = "h100"}
// MPI: module attributes {shoal.backend = "mpi"}
// CPU: module {
// FILE: shoal.target = "{\22base\22:\22a100\22,\22format\22:1,\22name\22:\22mine\22}"
// WRONG: expected a back end of the target h100, but got "mpi"
module attributes {shoal.target = "h200"} {
}
