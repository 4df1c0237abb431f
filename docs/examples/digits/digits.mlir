// A two-layer network that reads 8x8 handwritten digits, trained data-parallel.
//
// Every replica runs this same program. Each takes its own 32 rows of a batch
// of 128 and works out the gradients for those; an all-reduce averages them,
// and so all replicas make the same update and keep the same weights.
//
// Start at @train, near the end. Only the `shoal.` ops and attributes there are
// Shoal's own; the rest is upstream MLIR.

// One replica's part of a batch.
!images = tensor<32x64xf32>
!labels = tensor<32xi32>
!hidden = tensor<32x48xf32>
!scores = tensor<32x10xf32>

// The weights and biases of the two layers.
!w1 = tensor<64x48xf32>
!b1 = tensor<48xf32>
!w2 = tensor<48x10xf32>
!b2 = tensor<10xf32>

// The layouts: the same on every replica, or cut into rows among them.
#everyone = #shoal.group<all>
#by_rows = #shoal.cut<dim 0 of 128 over <all>>

// How a matmul may read its operands: c[i, j] += a[i, k] * b[k, j].
#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (k, j)>
#c = affine_map<(i, j, k) -> (i, j)>
#a_transposed = affine_map<(i, j, k) -> (k, i)>
#b_transposed = affine_map<(i, j, k) -> (j, k)>

// How a loop over a matrix may read its operands.
#each = affine_map<(row, column) -> (row, column)>
#per_row = affine_map<(row, column) -> (row)>

// hidden = tanh(images * w1 + b1), chances = softmax(hidden * w2 + b2).
//
// A matmul adds to its `outs`, so starting from the bias adds the bias.
func.func private @forward(%w1: !w1, %b1: !b1, %w2: !w2, %b2: !b2, %images: !images)
    -> (!hidden, !scores) {
  %like_hidden = tensor.empty() : !hidden
  %bias1 = linalg.broadcast ins(%b1 : !b1) outs(%like_hidden : !hidden) dimensions = [0]
  %sums = linalg.matmul ins(%images, %w1 : !images, !w1) outs(%bias1 : !hidden) -> !hidden
  %hidden = math.tanh %sums : !hidden

  %like_scores = tensor.empty() : !scores
  %bias2 = linalg.broadcast ins(%b2 : !b2) outs(%like_scores : !scores) dimensions = [0]
  %scores = linalg.matmul ins(%hidden, %w2 : !hidden, !w2) outs(%bias2 : !scores) -> !scores
  %chances = linalg.softmax dimension(1) ins(%scores : !scores)
                                         outs(%like_scores : !scores) -> !scores
  return %hidden, %chances : !hidden, !scores
}

// The mean over the rows of -log(chance of the right digit), and its gradient
// by the scores, which is (chances - one_hot(labels)) / rows.
func.func private @cross_entropy(%chances: !scores, %labels: !labels)
    -> (tensor<f32>, !scores) {
  %like_scores = tensor.empty() : !scores
  %one_hot = linalg.generic {indexing_maps = [#per_row, #each],
                             iterator_types = ["parallel", "parallel"]}
      ins(%labels : !labels) outs(%like_scores : !scores) {
  ^bb0(%label: i32, %unused: f32):
    %column = linalg.index 1 : index
    %digit = arith.index_cast %column : index to i32
    %is_right = arith.cmpi eq, %digit, %label : i32
    %bit = arith.uitofp %is_right : i1 to f32
    linalg.yield %bit : f32
  } -> !scores

  %first = arith.constant 0 : index
  %size = tensor.dim %labels, %first : !labels
  %count = arith.index_cast %size : index to i32
  %rows = arith.sitofp %count : i32 to f32
  %divisor = tensor.splat %rows : !scores

  %logs = math.log %chances : !scores
  %costs = arith.negf %logs : !scores
  %shares = arith.divf %one_hot, %divisor : !scores
  %terms = arith.mulf %costs, %shares : !scores
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%terms : !scores) outs(%zero : tensor<f32>)
      dimensions = [0, 1]

  %errors = arith.subf %chances, %one_hot : !scores
  %d_scores = arith.divf %errors, %divisor : !scores
  return %loss, %d_scores : tensor<f32>, !scores
}

// The chain rule, from the scores back to the weights. %d_x is the gradient of
// the loss by x.
func.func private @backward(%w2: !w2, %images: !images, %hidden: !hidden, %d_scores: !scores)
    -> (!w1, !b1, !w2, !b2) {
  %zero_w1 = arith.constant dense<0.0> : !w1
  %zero_b1 = arith.constant dense<0.0> : !b1
  %zero_w2 = arith.constant dense<0.0> : !w2
  %zero_b2 = arith.constant dense<0.0> : !b2
  %zero_hidden = arith.constant dense<0.0> : !hidden

  // The second layer.
  %d_w2 = linalg.matmul indexing_maps = [#a_transposed, #b, #c]
      ins(%hidden, %d_scores : !hidden, !scores) outs(%zero_w2 : !w2) -> !w2
  %d_b2 = linalg.reduce { arith.addf } ins(%d_scores : !scores) outs(%zero_b2 : !b2)
      dimensions = [0]
  %d_hidden = linalg.matmul indexing_maps = [#a, #b_transposed, #c]
      ins(%d_scores, %w2 : !scores, !w2) outs(%zero_hidden : !hidden) -> !hidden

  // The slope of tanh is 1 - tanh^2.
  %ones = arith.constant dense<1.0> : !hidden
  %squares = arith.mulf %hidden, %hidden : !hidden
  %slopes = arith.subf %ones, %squares : !hidden
  %d_sums = arith.mulf %d_hidden, %slopes : !hidden

  // The first layer.
  %d_w1 = linalg.matmul indexing_maps = [#a_transposed, #b, #c]
      ins(%images, %d_sums : !images, !hidden) outs(%zero_w1 : !w1) -> !w1
  %d_b1 = linalg.reduce { arith.addf } ins(%d_sums : !hidden) outs(%zero_b1 : !b1)
      dimensions = [0]
  return %d_w1, %d_b1, %d_w2, %d_b2 : !w1, !b1, !w2, !b2
}

// One step of gradient descent; `--steps` repeats it.
//
//   shoal.shared  All replicas hold the same value; the file has one copy.
//   shoal.next    State: that result is this argument's value in the next step.
//   shoal.stream  A new value in each step; the file has an axis for the steps.
//   shoal.split   Each replica gets its piece; the file has the whole batch.
func.func @train(
    %w1: !w1 {shoal.shared = #everyone, shoal.next = 0},
    %b1: !b1 {shoal.shared = #everyone, shoal.next = 1},
    %w2: !w2 {shoal.shared = #everyone, shoal.next = 2},
    %b2: !b2 {shoal.shared = #everyone, shoal.next = 3},
    %images: !images {shoal.stream, shoal.split = [#by_rows]},
    %labels: !labels {shoal.stream, shoal.split = [#by_rows]})
    -> (!w1, !b1, !w2, !b2, tensor<f32> {shoal.stream, shoal.shared = #everyone}) {
  // Each replica works alone on its own rows...
  %hidden, %chances = call @forward(%w1, %b1, %w2, %b2, %images)
      : (!w1, !b1, !w2, !b2, !images) -> (!hidden, !scores)
  %my_loss, %d_scores = call @cross_entropy(%chances, %labels)
      : (!scores, !labels) -> (tensor<f32>, !scores)
  %my_d_w1, %my_d_b1, %my_d_w2, %my_d_b2 = call @backward(%w2, %images, %hidden, %d_scores)
      : (!w2, !images, !hidden, !scores) -> (!w1, !b1, !w2, !b2)

  // ...and here they meet. A mean of means over equal parts is the mean over
  // the whole batch, and every replica receives the same bits.
  %loss = shoal.all_reduce mean %my_loss : tensor<f32>
  %d_w1 = shoal.all_reduce mean %my_d_w1 : !w1
  %d_b1 = shoal.all_reduce mean %my_d_b1 : !b1
  %d_w2 = shoal.all_reduce mean %my_d_w2 : !w2
  %d_b2 = shoal.all_reduce mean %my_d_b2 : !b2

  // weights -= rate * gradient. The compiler fuses each update into one loop,
  // which overwrites the old weights.
  %rate = arith.constant 0.5 : f32
  %rate_w1 = tensor.splat %rate : !w1
  %step_w1 = arith.mulf %rate_w1, %d_w1 : !w1
  %new_w1 = arith.subf %w1, %step_w1 : !w1

  %rate_b1 = tensor.splat %rate : !b1
  %step_b1 = arith.mulf %rate_b1, %d_b1 : !b1
  %new_b1 = arith.subf %b1, %step_b1 : !b1

  %rate_w2 = tensor.splat %rate : !w2
  %step_w2 = arith.mulf %rate_w2, %d_w2 : !w2
  %new_w2 = arith.subf %w2, %step_w2 : !w2

  %rate_b2 = tensor.splat %rate : !b2
  %step_b2 = arith.mulf %rate_b2, %d_b2 : !b2
  %new_b2 = arith.subf %b2, %step_b2 : !b2

  return %new_w1, %new_b1, %new_w2, %new_b2, %loss : !w1, !b1, !w2, !b2, tensor<f32>
}

// The chance of each digit, for each image. Nothing is exchanged: the pieces
// become a whole batch again in the output file.
func.func @predict(
    %w1: !w1 {shoal.shared = #everyone},
    %b1: !b1 {shoal.shared = #everyone},
    %w2: !w2 {shoal.shared = #everyone},
    %b2: !b2 {shoal.shared = #everyone},
    %images: !images {shoal.stream, shoal.split = [#by_rows]})
    -> (!scores {shoal.stream, shoal.split = [#by_rows]}) {
  %hidden, %chances = call @forward(%w1, %b1, %w2, %b2, %images)
      : (!w1, !b1, !w2, !b2, !images) -> (!hidden, !scores)
  return %chances : !scores
}
