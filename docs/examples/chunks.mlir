// Four chunks over two shared blocks and a private one. It runs on 1, 2 or 4 replicas once the
// shards' lengths are set for that number; here they are for 2.
shoal.blocks @cache 2 x tensor<256xf32>
shoal.chunk @c0 in @cache : tensor<256xf32> holds [tensor<3x64xf32>, tensor<2x32xf32>]
shoal.chunk @c1 in @cache : tensor<256xf32> holds [tensor<256xf32>]
shoal.chunk @c2 in @cache : tensor<256xf32> holds [tensor<2x2x64xf32>]
shoal.chunk @c3 : tensor<68xf32> holds [tensor<2x33xf32>]

func.func @main(%a: tensor<3x64xf32> {shoal.shared = #shoal.group<all>},
                %b: tensor<2x32xf32> {shoal.shared = #shoal.group<all>},
                %c: tensor<256xf32> {shoal.shared = #shoal.group<all>},
                %d: tensor<2x2x64xf32> {shoal.shared = #shoal.group<all>},
                %e: tensor<2x33xf32> {shoal.shared = #shoal.group<all>},
                %gradient: tensor<2x33xf32>)
    -> (tensor<3x64xf32>, tensor<2x32xf32>, tensor<256xf32>, tensor<2x2x64xf32>, tensor<34xf32>) {
  %s0 = shoal.chunk_pack @c0(%a, %b) : (tensor<3x64xf32>, tensor<2x32xf32>) -> tensor<128xf32>
  %s1 = shoal.chunk_pack @c1(%c) : (tensor<256xf32>) -> tensor<128xf32>
  %s2 = shoal.chunk_pack @c2(%d) : (tensor<2x2x64xf32>) -> tensor<128xf32>
  %s3 = shoal.chunk_pack @c3(%e) : (tensor<2x33xf32>) -> tensor<34xf32>

  shoal.chunk_access @c0 from %s0 : tensor<128xf32>
  shoal.chunk_access @c1 from %s1 : tensor<128xf32>
  %a1 = shoal.chunk_read @c0[0] : tensor<3x64xf32>
  %b1 = shoal.chunk_read @c0[1] : tensor<2x32xf32>
  %view = shoal.chunk_read @c1[0] : tensor<256xf32>
  %room = tensor.empty() : tensor<256xf32>
  %c1 = linalg.copy ins(%view : tensor<256xf32>) outs(%room : tensor<256xf32>) -> tensor<256xf32>

  // No shared block is free for @c2, but @c3 has its own.
  shoal.chunk_access @c3 from %s3 : tensor<34xf32>
  shoal.chunk_move @c1[0] to hold
  shoal.chunk_release @c1
  shoal.chunk_access @c2 from %s2 : tensor<128xf32>
  %d1 = shoal.chunk_read @c2[0] : tensor<2x2x64xf32>

  shoal.chunk_move @c3[0] to compute
  shoal.chunk_write @c3[0] = %gradient : tensor<2x33xf32>
  %mean = shoal.chunk_reduce mean @c3 : tensor<34xf32>
  return %a1, %b1, %c1, %d1, %mean
      : tensor<3x64xf32>, tensor<2x32xf32>, tensor<256xf32>, tensor<2x2x64xf32>, tensor<34xf32>
}
