// RUN: shoal-opt %s --shoal-report=report=%t.json | FileCheck %s
// RUN: FileCheck %s --check-prefix=REPORT < %t.json
// RUN: shoal-opt %s --shoal-report=for-emit | FileCheck %s --check-prefix=EMIT
// RUN: not shoal-opt %s --shoal-report='options={memory-limit=287}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LIMIT

// CHECK:     shoal.lowered_with = "deterministic"
// CHECK-NOT: shoal.stage
// REPORT:    "peak_bytes": 288
// EMIT:      shoal.lowered_with = "replicas=2 O0 deterministic", shoal.manifest = "{{.*}}peak_bytes
// LIMIT:     memory limit of 287 bytes, but it needs 288
module attributes {shoal.stage = "plan", shoal.lowered_with = "replicas=2 O0 deterministic"} {
  func.func @main(%x: memref<8xf32>, %pool: memref<256xi8> {shoal.pool})
      attributes {shoal.pool_bytes = 256} {
    return
  }
}
