// The derivatives of scalar ops. Each is taken at a constant, so it folds to the
// number that calculus gives, whichever formula the rule uses.
// RUN: shoal-opt %s --shoal-configure=replicas=1 --shoal-grad --shoal-fold | FileCheck %s

func.func private @sums_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64, %x4: f64) -> f64 {
  // 1 and 1
  %y0 = arith.addf %x0, %x1 : f64
  // 1 and -1
  %y1 = arith.subf %x2, %x3 : f64
  // -1
  %y2 = arith.negf %x4 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @sums(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant -1.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D0]], %[[D0]], %[[D1]], %[[D1]] :
func.func @sums() -> (f64, f64, f64, f64, f64) {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 2.0 : f64
  %y, %d:5 = shoal.grad @sums_sum(%a, %b, %a, %b, %a) wrt [0, 1, 2, 3, 4]
      : (f64, f64, f64, f64, f64) -> (f64, f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3, %d#4 : f64, f64, f64, f64, f64
}

func.func private @products_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64, %x4: f64) -> f64 {
  // b and a
  %y0 = arith.mulf %x0, %x1 : f64
  // b, a and 1
  %y1 = math.fma %x2, %x3, %x4 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// CHECK-LABEL: func.func @products(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 2.000000e+00 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 3.000000e+00 : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 1.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D0]], %[[D1]], %[[D2]] :
func.func @products() -> (f64, f64, f64, f64, f64) {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 2.0 : f64
  %c = arith.constant 7.0 : f64
  %y, %d:5 = shoal.grad @products_sum(%a, %b, %a, %b, %c) wrt [0, 1, 2, 3, 4]
      : (f64, f64, f64, f64, f64) -> (f64, f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3, %d#4 : f64, f64, f64, f64, f64
}

func.func private @quotients_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // 1 / b and -a / b^2
  %y0 = arith.divf %x0, %x1 : f64
  // 1 and -trunc(a / b)
  %y1 = arith.remf %x2, %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// CHECK-LABEL: func.func @quotients(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 5.000000e-01 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant -7.500000e-01 : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:     %[[D3:.+]] = arith.constant -3.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]], %[[D3]] :
func.func @quotients() -> (f64, f64, f64, f64) {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 2.0 : f64
  %c = arith.constant 7.0 : f64
  %y, %d:4 = shoal.grad @quotients_sum(%a, %b, %c, %b) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @extrema_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // The greater gets it all.
  %y0 = arith.maximumf %x0, %x1 : f64
  // The lesser does.
  %y1 = arith.minimumf %x2, %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// CHECK-LABEL: func.func @extrema(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D1]], %[[D0]] :
func.func @extrema() -> (f64, f64, f64, f64) {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 2.0 : f64
  %y, %d:4 = shoal.grad @extrema_sum(%a, %b, %a, %b) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @ties_share_evenly_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // A half each
  %y0 = arith.maximumf %x0, %x1 : f64
  // The same
  %y1 = arith.minnumf %x2, %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// CHECK-LABEL: func.func @ties_share_evenly(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 5.000000e-01 : f64
// CHECK:         return %[[D0]], %[[D0]], %[[D0]], %[[D0]] :
func.func @ties_share_evenly() -> (f64, f64, f64, f64) {
  %a = arith.constant 2.0 : f64
  %y, %d:4 = shoal.grad @ties_share_evenly_sum(%a, %a, %a, %a) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @nan_is_passed_over_sum(%x0: f64, %x1: f64) -> f64 {
  // The result is b.
  %y0 = arith.maxnumf %x0, %x1 : f64
  return %y0 : f64
}
// CHECK-LABEL: func.func @nan_is_passed_over(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 1.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]] :
func.func @nan_is_passed_over() -> (f64, f64) {
  %a = arith.constant 0x7FF8000000000000 : f64
  %b = arith.constant 2.0 : f64
  %y, %d:2 = shoal.grad @nan_is_passed_over_sum(%a, %b) wrt [0, 1]
      : (f64, f64) -> (f64, f64, f64)
  return %d#0, %d#1 : f64, f64
}

func.func private @signs_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // sign(x)
  %y0 = math.absf %x0 : f64
  // Zero at the corner
  %y1 = math.absf %x1 : f64
  // sign(a) sign(b) and 0
  %y2 = math.copysign %x2, %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @signs(
// CHECK-DAG:     %[[D0:.+]] = arith.constant -1.000000e+00 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D0]], %[[D1]] :
func.func @signs() -> (f64, f64, f64, f64) {
  %a = arith.constant -3.0 : f64
  %b = arith.constant 0.0 : f64
  %c = arith.constant 3.0 : f64
  %e = arith.constant -2.0 : f64
  %y, %d:4 = shoal.grad @signs_sum(%a, %b, %c, %e) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @rounding_is_flat_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64, %x4: f64) -> f64 {
  // 0
  %y0 = math.floor %x0 : f64
  // 0
  %y1 = math.ceil %x1 : f64
  // 0
  %y2 = math.round %x2 : f64
  // 0
  %y3 = math.roundeven %x3 : f64
  // 0
  %y4 = math.trunc %x4 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  %s3 = arith.addf %s2, %y3 : f64
  %s4 = arith.addf %s3, %y4 : f64
  return %s4 : f64
}
// CHECK-LABEL: func.func @rounding_is_flat(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D0]], %[[D0]], %[[D0]], %[[D0]] :
func.func @rounding_is_flat() -> (f64, f64, f64, f64, f64) {
  %a = arith.constant 2.25 : f64
  %y, %d:5 = shoal.grad @rounding_is_flat_sum(%a, %a, %a, %a, %a) wrt [0, 1, 2, 3, 4]
      : (f64, f64, f64, f64, f64) -> (f64, f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3, %d#4 : f64, f64, f64, f64, f64
}

func.func private @powers_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // b a^(b - 1) and a^b ln a
  %y0 = math.powf %x0, %x1 : f64
  // Flat, though both formulas give NaN
  %y1 = math.powf %x2, %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// CHECK-LABEL: func.func @powers(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 1.200000e+01 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 5.545177{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]], %[[D2]] :
func.func @powers() -> (f64, f64, f64, f64) {
  %a = arith.constant 2.0 : f64
  %b = arith.constant 3.0 : f64
  %c = arith.constant 0.0 : f64
  %y, %d:4 = shoal.grad @powers_sum(%a, %b, %c, %c) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @roots_sum(%x0: f64, %x1: f64) -> f64 {
  // 1 / (2 sqrt x)
  %y0 = math.sqrt %x0 : f64
  // -x^(-3/2) / 2
  %y1 = math.rsqrt %x1 : f64
  %s1 = arith.addf %y0, %y1 : f64
  return %s1 : f64
}
// Upstream does not fold `rsqrt`.
// CHECK-LABEL: func.func @roots(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 2.500000e-01 : f64
// CHECK-DAG:     %[[FACTOR:.+]] = arith.constant -5.000000e-01 : f64
// CHECK:         %[[Y:.+]] = math.rsqrt %[[X:.+]] :
// CHECK:         %[[POWER:.+]] = arith.divf %[[Y]], %[[X]] :
// CHECK:         %[[D1:.+]] = arith.mulf %[[POWER]], %[[FACTOR]] :
// CHECK:         return %[[D0]], %[[D1]] :
func.func @roots() -> (f64, f64) {
  %a = arith.constant 4.0 : f64
  %y, %d:2 = shoal.grad @roots_sum(%a, %a) wrt [0, 1] : (f64, f64) -> (f64, f64, f64)
  return %d#0, %d#1 : f64, f64
}

func.func private @exponentials_sum(%x0: f64, %x1: f64, %x2: f64) -> f64 {
  // e^x
  %y0 = math.exp %x0 : f64
  // 2^x ln 2
  %y1 = math.exp2 %x1 : f64
  // e^x
  %y2 = math.expm1 %x2 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @exponentials(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 7.389056{{[0-9]*}} : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 2.772588{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 2.718281{{[0-9]*}} : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]] :
func.func @exponentials() -> (f64, f64, f64) {
  %a = arith.constant 2.0 : f64
  %b = arith.constant 1.0 : f64
  %y, %d:3 = shoal.grad @exponentials_sum(%a, %a, %b) wrt [0, 1, 2]
      : (f64, f64, f64) -> (f64, f64, f64, f64)
  return %d#0, %d#1, %d#2 : f64, f64, f64
}

func.func private @logarithms_sum(%x0: f64, %x1: f64, %x2: f64, %x3: f64) -> f64 {
  // 1 / x
  %y0 = math.log %x0 : f64
  // 1 / (x ln 2)
  %y1 = math.log2 %x1 : f64
  // 1 / (x ln 10)
  %y2 = math.log10 %x2 : f64
  // 1 / (1 + x)
  %y3 = math.log1p %x3 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  %s3 = arith.addf %s2, %y3 : f64
  return %s3 : f64
}
// CHECK-LABEL: func.func @logarithms(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 2.500000e-01 : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 0.360673{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 0.108573{{[0-9]*}} : f64
// CHECK-DAG:     %[[D3:.+]] = arith.constant 5.000000e-01 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]], %[[D3]] :
func.func @logarithms() -> (f64, f64, f64, f64) {
  %a = arith.constant 4.0 : f64
  %b = arith.constant 1.0 : f64
  %y, %d:4 = shoal.grad @logarithms_sum(%a, %a, %a, %b) wrt [0, 1, 2, 3]
      : (f64, f64, f64, f64) -> (f64, f64, f64, f64, f64)
  return %d#0, %d#1, %d#2, %d#3 : f64, f64, f64, f64
}

func.func private @circular_sum(%x0: f64, %x1: f64, %x2: f64) -> f64 {
  // cos x
  %y0 = math.sin %x0 : f64
  // -sin x
  %y1 = math.cos %x1 : f64
  // 1 / cos^2 x
  %y2 = math.tan %x2 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @circular(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 0.877582{{[0-9]*}} : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant -0.479425{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 1.298446{{[0-9]*}} : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]] :
func.func @circular() -> (f64, f64, f64) {
  %a = arith.constant 0.5 : f64
  %y, %d:3 = shoal.grad @circular_sum(%a, %a, %a) wrt [0, 1, 2]
      : (f64, f64, f64) -> (f64, f64, f64, f64)
  return %d#0, %d#1, %d#2 : f64, f64, f64
}

func.func private @inverse_circular_sum(%x0: f64, %x1: f64, %x2: f64) -> f64 {
  // 1 / sqrt(1 - x^2)
  %y0 = math.asin %x0 : f64
  // -1 / sqrt(1 - x^2)
  %y1 = math.acos %x1 : f64
  // 1 / (1 + x^2)
  %y2 = math.atan %x2 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @inverse_circular(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 1.154700{{[0-9]*}} : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant -1.154700{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 5.000000e-01 : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]] :
func.func @inverse_circular() -> (f64, f64, f64) {
  %a = arith.constant 0.5 : f64
  %b = arith.constant 1.0 : f64
  %y, %d:3 = shoal.grad @inverse_circular_sum(%a, %a, %b) wrt [0, 1, 2]
      : (f64, f64, f64) -> (f64, f64, f64, f64)
  return %d#0, %d#1, %d#2 : f64, f64, f64
}

func.func private @angles_sum(%x0: f64, %x1: f64) -> f64 {
  // b / (a^2 + b^2) and -a / (a^2 + b^2)
  %y0 = math.atan2 %x0, %x1 : f64
  return %y0 : f64
}
// CHECK-LABEL: func.func @angles(
// CHECK-DAG:     %[[D0:.+]] = arith.constant -2.500000e-01 : f64
// CHECK:         return %[[D0]], %[[D0]] :
func.func @angles() -> (f64, f64) {
  %a = arith.constant 2.0 : f64
  %b = arith.constant -2.0 : f64
  %y, %d:2 = shoal.grad @angles_sum(%a, %b) wrt [0, 1]
      : (f64, f64) -> (f64, f64, f64)
  return %d#0, %d#1 : f64, f64
}

func.func private @hyperbolic_sum(%x0: f64, %x1: f64, %x2: f64) -> f64 {
  // cosh x
  %y0 = math.sinh %x0 : f64
  // sinh x
  %y1 = math.cosh %x1 : f64
  // 1 / cosh^2 x
  %y2 = math.tanh %x2 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @hyperbolic(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 1.127625{{[0-9]*}} : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 0.521095{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 0.786447{{[0-9]*}} : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]] :
func.func @hyperbolic() -> (f64, f64, f64) {
  %a = arith.constant 0.5 : f64
  %y, %d:3 = shoal.grad @hyperbolic_sum(%a, %a, %a) wrt [0, 1, 2]
      : (f64, f64, f64) -> (f64, f64, f64, f64)
  return %d#0, %d#1, %d#2 : f64, f64, f64
}

func.func private @inverse_hyperbolic_sum(%x0: f64, %x1: f64, %x2: f64) -> f64 {
  // 1 / sqrt(x^2 + 1)
  %y0 = math.asinh %x0 : f64
  // 1 / sqrt(x^2 - 1)
  %y1 = math.acosh %x1 : f64
  // 1 / (1 - x^2)
  %y2 = math.atanh %x2 : f64
  %s1 = arith.addf %y0, %y1 : f64
  %s2 = arith.addf %s1, %y2 : f64
  return %s2 : f64
}
// CHECK-LABEL: func.func @inverse_hyperbolic(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 0.447213{{[0-9]*}} : f64
// CHECK-DAG:     %[[D1:.+]] = arith.constant 0.577350{{[0-9]*}} : f64
// CHECK-DAG:     %[[D2:.+]] = arith.constant 1.333333{{[0-9]*}} : f64
// CHECK:         return %[[D0]], %[[D1]], %[[D2]] :
func.func @inverse_hyperbolic() -> (f64, f64, f64) {
  %a = arith.constant 2.0 : f64
  %b = arith.constant 0.5 : f64
  %y, %d:3 = shoal.grad @inverse_hyperbolic_sum(%a, %a, %b) wrt [0, 1, 2]
      : (f64, f64, f64) -> (f64, f64, f64, f64)
  return %d#0, %d#1, %d#2 : f64, f64, f64
}

func.func private @error_function_sum(%x0: f64) -> f64 {
  // 2 exp(-x^2) / sqrt(pi)
  %y0 = math.erf %x0 : f64
  return %y0 : f64
}
// CHECK-LABEL: func.func @error_function(
// CHECK-DAG:     %[[D0:.+]] = arith.constant 0.878782{{[0-9]*}} : f64
// CHECK:         return %[[D0]] :
func.func @error_function() -> (f64) {
  %a = arith.constant 0.5 : f64
  %y, %d:1 = shoal.grad @error_function_sum(%a) wrt [0]
      : (f64) -> (f64, f64)
  return %d#0 : f64
}

func.func private @choose(%a: f64, %b: f64) -> f64 {
  %less = arith.cmpf olt, %a, %b : f64
  %y = arith.select %less, %a, %b : f64
  return %y : f64
}
// CHECK-LABEL: func.func @select_follows_its_choice(
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:     %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK:         return %[[ZERO]], %[[ONE]] :
func.func @select_follows_its_choice() -> (f64, f64) {
  %a = arith.constant 3.0 : f64
  %b = arith.constant 2.0 : f64
  %y, %d:2 = shoal.grad @choose(%a, %b) wrt [0, 1] : (f64, f64) -> (f64, f64, f64)
  return %d#0, %d#1 : f64, f64
}

func.func private @through_an_integer(%x: f64) -> f64 {
  %n = arith.fptosi %x : f64 to i32
  %y = arith.sitofp %n : i32 to f64
  return %y : f64
}
// CHECK-LABEL: func.func @integers_are_flat(
// CHECK:         %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:         return %[[ZERO]] :
func.func @integers_are_flat(%x: f64) -> f64 {
  %y, %d = shoal.grad @through_an_integer(%x) wrt [0] : (f64) -> (f64, f64)
  return %d : f64
}

func.func private @widened_square(%x: f32) -> f64 {
  %wide = arith.extf %x : f32 to f64
  %y = arith.mulf %wide, %wide : f64
  return %y : f64
}
// CHECK-LABEL: func.func @gradient_has_the_type_of_its_argument(
// CHECK:         %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK:         return %[[SIX]] :
func.func @gradient_has_the_type_of_its_argument() -> f32 {
  %x = arith.constant 3.0 : f32
  %y, %d = shoal.grad @widened_square(%x) wrt [0] : (f32) -> (f64, f32)
  return %d : f32
}

func.func private @half_precision_log(%x: f16) -> f16 {
  %y = math.log %x : f16
  return %y : f16
}
// CHECK-LABEL: func.func @half_precision_formula_is_rounded_once(
// CHECK:         %[[X:.+]] = arith.extf %arg0 : f16 to f32
// CHECK:         %[[SLOPE:.+]] = arith.divf %{{.+}}, %[[X]] : f32
// CHECK:         %[[ROUNDED:.+]] = arith.truncf %[[SLOPE]] : f32 to f16
// CHECK:         return %[[ROUNDED]] :
func.func @half_precision_formula_is_rounded_once(%x: f16) -> f16 {
  %y, %d = shoal.grad @half_precision_log(%x) wrt [0] : (f16) -> (f16, f16)
  return %d : f16
}

// Re(e^z) = e^a cos b has the gradient (e^a cos b, -e^a sin b), the conjugate of e^z.
func.func private @real_part_of_exp(%z: complex<f64>) -> f64 {
  %power = complex.exp %z : complex<f64>
  %y = complex.re %power : complex<f64>
  return %y : f64
}
// CHECK-LABEL: func.func @complex_slope_is_conjugated(
// CHECK-DAG:     %[[COS:.+]] = arith.constant 0.877582{{[0-9]*}} : f64
// CHECK-DAG:     %[[MINUS_SIN:.+]] = arith.constant -0.479425{{[0-9]*}} : f64
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:     complex.create %[[COS]], %[[ZERO]] :
// CHECK-DAG:     complex.create %[[ZERO]], %[[MINUS_SIN]] :
// CHECK:         complex.add
func.func @complex_slope_is_conjugated() -> complex<f64> {
  %a = arith.constant 0.0 : f64
  %b = arith.constant 0.5 : f64
  %z = complex.create %a, %b : complex<f64>
  %y, %d = shoal.grad @real_part_of_exp(%z) wrt [0] : (complex<f64>) -> (f64, complex<f64>)
  return %d : complex<f64>
}
