#ifndef SHOAL_TEST_SIM_SCALARS_H
#define SHOAL_TEST_SIM_SCALARS_H

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long;
using u64 = unsigned long;
using f16 = _Float16;
using bf16 = __bf16;
using f32 = float;
using f64 = double;

#endif
