// Adds up a stream of numbers, and returns the total after each step.
func.func @main(%total: i32 {shoal.shared = #shoal.group<all>, shoal.next = 0, shoal.name = "total"},
                %x: i32 {shoal.shared = #shoal.group<all>, shoal.stream}) -> (i32 {shoal.stream}) {
  %next = arith.addi %total, %x : i32
  return %next : i32
}
