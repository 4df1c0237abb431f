// Reads function bodies. A call reads its callee's body again in place, so a
// kernel is one list of instructions and needs no stack.

#include "Ptx/Decode.h"
#include "Ptx/Symbols.h"
#include "Support/Text.h"

namespace shoal::sim::ptx {
namespace {

class BodyReader {
public:
  BodyReader(const Declarations &declarations, Symbols &symbols,
             std::vector<Instruction> &code, const Function &function,
             Scope parameters, const BodyReader *caller)
      : declarations(declarations), symbols(symbols), code(code),
        function(function), caller(caller), cursor(function.body),
        scopes{std::move(parameters)} {}

  /// Appends the body. Returning jumps to the instruction after it.
  void read();

private:
  void readStatement();
  void readRegisters();
  void readLabel(std::string_view name);
  void readInstruction(std::string_view name, Instruction in);
  void readCall(const Instruction &guard);
  std::vector<Symbol> readArguments();
  int readOperands(Instruction &in);
  Symbol readValue();
  void addBranch(Instruction in, std::string_view label);

  const Declarations &declarations;
  Symbols &symbols;
  std::vector<Instruction> &code;
  const Function &function;
  const BodyReader *caller;
  Cursor cursor;
  std::vector<Scope> scopes;
  /// The empty label is the end of the body.
  std::map<std::string_view, uint32_t> labels;
  std::map<std::string_view, int> tableSizes;
  std::vector<std::pair<size_t, std::string_view>> branches;
};

void BodyReader::read() {
  do
    readStatement();
  while (scopes.size() > 1);
  labels[""] = code.size();
  for (auto [index, label] : branches) {
    if (!labels.contains(label))
      throw Error(
          concat("line ", code[index].line, ": unknown label '", label, "'"));
    code[index].target = labels[label];
    code[index].count = tableSizes[label];
  }
}

void BodyReader::readStatement() {
  if (cursor.skipAnnotation())
    return;
  Instruction in;
  in.line = cursor.position()->line;
  if (cursor.accept("@")) {
    in.guardIsNegated = cursor.accept("!");
    in.guard = readValue().slot;
  }
  std::string_view word = cursor.next();
  if (word == "{")
    return scopes.push_back({});
  if (word == "}")
    return scopes.pop_back();
  if (cursor.accept(":"))
    return readLabel(word);

  if (word == ".reg") {
    readRegisters();
  } else if (word == ".local" || word == ".param" || word == ".shared") {
    Variable variable = parseVariable(cursor);
    scopes.back()[std::string(variable.name)] =
        word == ".shared" ? symbols.addShared(variable)
                          : symbols.addLocal(variable);
  } else {
    readInstruction(word, in);
  }
  cursor.expect(";");
}

void BodyReader::readRegisters() {
  if (std::string_view type = cursor.next(); !parseType(type.substr(1)))
    cursor.fail(concat("unknown type of register '", type, "'"));
  do {
    std::string name(cursor.next());
    if (!cursor.accept("<")) {
      scopes.back()[name] = {symbols.addRegister()};
      continue;
    }
    for (uint64_t i = 0, count = cursor.number(); i < count; ++i)
      scopes.back()[name + std::to_string(i)] = {symbols.addRegister()};
    cursor.expect(">");
  } while (cursor.accept(","));
}

void BodyReader::readLabel(std::string_view name) {
  if (!cursor.accept(".branchtargets")) {
    labels[name] = code.size();
    return;
  }
  // A table is a row of branches, which the code before it jumps over.
  Instruction entry;
  entry.flow = Flow::Branch;
  entry.line = cursor.position()->line;
  code.push_back(entry);
  uint32_t first = labels[name] = code.size();
  do
    addBranch(entry, cursor.next());
  while (cursor.accept(","));
  cursor.expect(";");
  tableSizes[name] = code.size() - first;
  code[first - 1].target = code.size();
}

void BodyReader::addBranch(Instruction in, std::string_view label) {
  branches.emplace_back(code.size(), label);
  code.push_back(in);
}

void BodyReader::readInstruction(std::string_view name, Instruction in) {
  if (name == "call" || name == "call.uni")
    return readCall(in);
  if (name == "bra" || name == "bra.uni" || name == "ret") {
    in.flow = Flow::Branch;
    return addBranch(in, name == "ret" ? "" : cursor.next());
  }
  if (name == "brx.idx") {
    in.flow = Flow::BranchTable;
    in.slots[0] = readValue().slot;
    cursor.expect(",");
    return addBranch(in, cursor.next());
  }
  int written = readOperands(in);
  std::optional<Rule> rule = decodeInstruction(name, in, written);
  if (!rule)
    cursor.fail(concat("unknown instruction '", name, "'"));
  if (rule->operands != written)
    cursor.fail(concat("expected ", rule->operands, " operands of '", name,
                       "', but got ", written));
  in.run = rule->run;
  code.push_back(in);
}

int BodyReader::readOperands(Instruction &in) {
  size_t written = 0;
  while (cursor.peek() != ";") {
    if (cursor.accept("[")) {
      Symbol base = readValue();
      in.base = base.slot;
      in.space = base.space;
      in.offset = cursor.accept("+") ? cursor.number() : 0;
      cursor.expect("]");
    } else {
      bool isFirst = written == 0, isVector = cursor.accept("{");
      do {
        if (written == in.slots.size())
          cursor.fail("too many operands");
        in.slots[written++] = readValue().slot;
      } while (cursor.accept(isVector ? "," : "|"));
      if (isVector)
        cursor.expect("}");
      in.count = isFirst ? written : in.count;
    }
    if (!cursor.accept(","))
      break;
  }
  return written;
}

Symbol BodyReader::readValue() {
  if (cursor.atNumber())
    return {symbols.literal(cursor.number())};
  std::string_view name = cursor.next();
  for (size_t depth = scopes.size(); depth--;)
    if (auto found = scopes[depth].find(name); found != scopes[depth].end())
      return found->second;
  if (std::optional<Symbol> symbol = symbols.findOutside(name))
    return *symbol;
  cursor.fail(concat("unknown name '", name, "'"));
}

std::vector<Symbol> BodyReader::readArguments() {
  std::vector<Symbol> arguments;
  if (cursor.accept("("))
    for (; !cursor.accept(")"); cursor.accept(","))
      arguments.push_back(readValue());
  cursor.accept(",");
  return arguments;
}

void BodyReader::readCall(const Instruction &guard) {
  std::vector<Symbol> results = readArguments();
  std::string_view name = cursor.next();
  cursor.accept(",");
  std::vector<Symbol> arguments = readArguments();

  auto found = declarations.functions.find(name);
  if (found == declarations.functions.end())
    cursor.fail(concat("unresolved function '", name, "'"));
  const Function &callee = found->second;
  for (const BodyReader *outer = this; outer; outer = outer->caller)
    if (&outer->function == &callee)
      cursor.fail(concat("the recursion in '", name, "' is not simulated"));
  if (guard.guard != SinkSlot)
    cursor.fail("a guarded call is not simulated");
  if (results.size() != callee.results.size() ||
      arguments.size() != callee.parameters.size())
    cursor.fail(concat("the call does not fit the parameters of '", name, "'"));

  Scope scope;
  for (size_t i = 0; i < results.size(); ++i)
    scope[std::string(callee.results[i].name)] = results[i];
  for (size_t i = 0; i < arguments.size(); ++i)
    scope[std::string(callee.parameters[i].name)] = arguments[i];
  BodyReader(declarations, symbols, code, callee, scope, this).read();
}

} // namespace

void translate(const Declarations &declarations, const Function &entry,
               Kernel &kernel) {
  Symbols symbols(declarations, kernel);
  Scope scope;
  for (const Variable &parameter : entry.parameters)
    scope[std::string(parameter.name)] = symbols.addParameter(parameter);
  BodyReader(declarations, symbols, kernel.code, entry, scope, nullptr).read();
  symbols.finish();

  Instruction exit;
  exit.flow = Flow::Exit;
  exit.line = kernel.code.empty() ? entry.body->line : kernel.code.back().line;
  kernel.code.push_back(exit);
}

} // namespace shoal::sim::ptx
