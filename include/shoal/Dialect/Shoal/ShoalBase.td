// The `shoal` dialect, with its attributes and interfaces.

#ifndef SHOAL_DIALECT_SHOAL_SHOALBASE_TD
#define SHOAL_DIALECT_SHOAL_SHOALBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Shoal_Dialect : Dialect {
  let name = "shoal";
  let cppNamespace = "::mlir::shoal";
  let summary = "What replicas of one program exchange";
  let description = [{
    Every replica runs the same function. These ops say what each one ends up
    with when a group of them exchanges a tensor; all computing is left to the
    upstream dialects. `over` names the groups and defaults to `<all>`. Below,
    k is the size of a replica's group, and its rank is its place in that group.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
  private:
    /// Each is defined beside its family of ops.
    void addGradOps();
    void addChunkOps();
  }];
}

def Shoal_Kind : I32EnumAttr<"Kind", "how the members' values are combined", [
    I32EnumAttrCase<"Add", 0, "add">,
    I32EnumAttrCase<"Mean", 1, "mean">,
    I32EnumAttrCase<"Mul", 2, "mul">,
    I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"Max", 4, "max">,
    I32EnumAttrCase<"SquareAdd", 5, "square_add">,
    I32EnumAttrCase<"UMin", 6, "umin">,
    I32EnumAttrCase<"UMax", 7, "umax">,
    I32EnumAttrCase<"And", 8, "and">,
    I32EnumAttrCase<"Or", 9, "or">]> {
  let cppNamespace = "::mlir::shoal";
}

def Shoal_GroupAttr : AttrDef<Shoal_Dialect, "Group"> {
  let mnemonic = "group";
  let summary = "A split of the replicas into groups";
  let description = [{
    | Attribute | Groups of 8 replicas |
    |---|---|
    | `#shoal.group<all>` | {0,1,2,3,4,5,6,7} |
    | `#shoal.group<none>` | each replica alone |
    | `#shoal.group<consecutive 2>` | {0,1} {2,3} {4,5} {6,7} |
    | `#shoal.group<orthogonal 2>` | {0,4} {1,5} {2,6} {3,7} |
    | `#shoal.group<stride 2, size 2>` | {0,2} {1,3} {4,6} {5,7} |
    | `#shoal.group<[[0, 1, 5, 4], [2, 3, 6, 7]]>` | as listed, ranks in listed order |

    The number after `consecutive` and `orthogonal` is the size of a group. A
    list names each replica exactly once. Its groups may differ in size where
    the op's result type does not depend on the size; roots and pairs must then
    fit the smallest. Spellings with the same groups and ranks mean the same.
  }];
  let parameters = (ins "GroupForm":$form, "int64_t":$stride, "int64_t":$size,
                        ArrayRefParameter<"DenseI64ArrayAttr">:$listed);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let constBuilderCall = "$0";
  let extraClassDeclaration = [{
    static GroupAttr all(MLIRContext *context);
    static GroupAttr none(MLIRContext *context);

    /// Checks that this splits `replicas` replicas. The methods below rely on it.
    LogicalResult verifyFor(int64_t replicas,
                            function_ref<InFlightDiagnostic()> emitError) const;
    /// The size of the smallest group, unless that depends on an unknown count.
    std::optional<int64_t> getSmallestSize(std::optional<int64_t> replicas) const;
    int64_t getLargestSize(int64_t replicas) const;
    /// Whether the groups differ in size.
    bool isRagged() const;
    /// The distance between neighbours in a group, unless the groups are listed.
    std::optional<int64_t> getStrideFor(int64_t replicas) const;
    /// The members of each group by rank, groups ordered by their lowest member.
    std::vector<std::vector<int32_t>> getGroups(int64_t replicas) const;
    /// The one spelling that all with these groups and ranks share.
    GroupAttr getCanonical(int64_t replicas) const;
  }];
}

def Shoal_CutAttr : AttrDef<Shoal_Dialect, "Cut"> {
  let mnemonic = "cut";
  let summary = "One cut of a whole tensor into the replicas' pieces";
  let description = [{
    `#shoal.cut<dim 1 of 10 over <consecutive 2>>` says that dimension 1 is 10
    long, and that each replica holds the piece that `shoal.slice` would give it.
    The `shoal.split` attribute of an argument or result lists its cuts.
  }];
  let parameters = (ins "int64_t":$dim, "int64_t":$size,
      DefaultValuedParameter<"GroupAttr", "GroupAttr::all($_ctxt)">:$group);
  let assemblyFormat = "`<` `dim` $dim `of` $size (`over` $group^)? `>`";
}

def Shoal_Grouped : OpInterface<"Grouped"> {
  let cppNamespace = "::mlir::shoal";
  let description = "An op whose meaning depends on a split into groups.";
  let methods = [
    InterfaceMethod<"The split.", "::mlir::shoal::GroupAttr", "getGroup">,
    InterfaceMethod<"Replaces the split.", "void", "setGroupAttr",
                    (ins "::mlir::shoal::GroupAttr":$group)>,
  ];
  let extraClassDeclaration = [{
    /// The size of the largest group. The module must have its replica count.
    int64_t getGroupSize() {
      return getGroup().getLargestSize(getReplicas(*this).value_or(1));
    }
  }];
}

def Shoal_Collective : OpInterface<"Collective", [Shoal_Grouped]> {
  let cppNamespace = "::mlir::shoal";
  let description = "An op that every member of a group must reach together.";
  let methods = [
    InterfaceMethod<"What this replica puts in.",
                    "::mlir::TypedValue<::mlir::RankedTensorType>", "getInput">,
    InterfaceMethod<"What this replica gets out.",
                    "::mlir::TypedValue<::mlir::RankedTensorType>", "getResult">,
  ];
}

def Shoal_Reduction : OpInterface<"Reduction", [Shoal_Collective]> {
  let cppNamespace = "::mlir::shoal";
  let description = "A collective that combines its members' operands.";
  let methods = [
    InterfaceMethod<"How they are combined.", "::mlir::shoal::Kind", "getKind">,
    InterfaceMethod<"Replaces the kind.", "void", "setKind",
                    (ins "::mlir::shoal::Kind":$kind)>,
  ];
}

// A non-negative number that C++ sees as signed.
def Shoal_Count : ConfinedAttr<I64Attr, [IntNonNegative]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

def Shoal_Tensor : Type<
    CPred<"::llvm::isa<::mlir::RankedTensorType>($_self)">, "ranked tensor",
    "::mlir::RankedTensorType">;

defvar Shoal_Over =
    DefaultValuedAttr<Shoal_GroupAttr, "::mlir::shoal::GroupAttr::all($_builder.getContext())">;
defvar Shoal_SameType = AllTypesMatch<["input", "result"]>;

// Reading the peers lets an unused or repeated collective go, on all replicas
// alike, but keeps generic passes from moving one into or out of control flow.
def Shoal_Peers : Resource<"::mlir::shoal::PeersResource">;

#endif // SHOAL_DIALECT_SHOAL_SHOALBASE_TD
