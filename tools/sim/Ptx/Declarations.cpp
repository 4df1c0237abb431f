// Reads the top level of a module.

#include "Ptx/Declarations.h"

#include "Ptx/Decode.h"
#include "Support/Text.h"

#include <charconv>

namespace shoal::sim::ptx {

Variable parseVariable(Cursor &cursor) {
  Variable variable;
  bool isPointer = false;
  while (cursor.peek().starts_with('.')) {
    std::string_view word = cursor.next();
    if (auto type = parseType(word.substr(1))) {
      variable.elementBytes = type->bits / (type->packed ? 4 : 8);
    } else if (word == ".align") {
      // After `.ptr` it describes what is pointed at.
      uint64_t alignment = cursor.number();
      variable.alignment = isPointer ? 1 : alignment;
    } else if (word == ".ptr") {
      isPointer = true;
    } else if (!isPointer) {
      cursor.fail(concat("unknown attribute '", word, "'"));
    }
  }
  if (!variable.elementBytes)
    cursor.fail(concat("expected a type, but got '", cursor.peek(), "'"));
  variable.name = cursor.next();
  variable.alignment = std::max(variable.alignment, variable.elementBytes);
  variable.bytes = variable.elementBytes;
  while (cursor.accept("[")) {
    variable.bytes *= cursor.atNumber() ? cursor.number() : 0;
    cursor.expect("]");
  }
  return variable;
}

static Global parseGlobal(Cursor &cursor, const Variable &variable) {
  Global global{std::string(variable.name), {}};
  if (cursor.accept("=")) {
    bool isList = cursor.accept("{");
    do {
      uint64_t value = cursor.number();
      for (uint64_t i = 0; i < variable.elementBytes; ++i)
        global.bytes.push_back(static_cast<std::byte>(value >> 8 * i));
    } while (isList && cursor.accept(","));
    if (isList)
      cursor.expect("}");
  }
  global.bytes.resize(std::max(global.bytes.size(), variable.bytes));
  return global;
}

static std::vector<Variable> parseParameters(Cursor &cursor) {
  std::vector<Variable> parameters;
  if (!cursor.accept("(") || cursor.accept(")"))
    return parameters;
  do {
    cursor.expect(".param");
    parameters.push_back(parseVariable(cursor));
  } while (cursor.accept(","));
  cursor.expect(")");
  return parameters;
}

static Extent parseExtent(Cursor &cursor) {
  Extent extent{1, 1, 1};
  for (int axis = 0; axis < 3 && (axis == 0 || cursor.accept(",")); ++axis)
    extent[axis] = cursor.number();
  return extent;
}

/// Reads the directives between a function's parameters and its body.
static void parseLimits(Cursor &cursor, Kernel &kernel) {
  for (;;) {
    if (cursor.accept(".maxntid")) {
      auto [x, y, z] = parseExtent(cursor);
      kernel.maxThreads = x * y * z;
    } else if (cursor.accept(".reqntid")) {
      kernel.requiredBlock = parseExtent(cursor);
    } else if (cursor.accept(".minnctapersm") || cursor.accept(".maxnreg")) {
      cursor.number();
    } else if (!cursor.accept(".noreturn") && !cursor.skipAnnotation()) {
      return;
    }
  }
}

/// Notes where a function's body is, and moves past it.
static const Token *skipBody(Cursor &cursor) {
  if (cursor.accept(";"))
    return nullptr;
  const Token *body = cursor.position();
  cursor.expect("{");
  for (int depth = 1; depth;) {
    std::string_view token = cursor.next();
    depth += (token == "{") - (token == "}");
  }
  return body;
}

static int leadingNumber(std::string_view text) {
  int value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

static void parseHeader(Cursor &cursor, Module &module) {
  cursor.expect(".version");
  module.majorVersion = leadingNumber(cursor.next());
  cursor.expect(".target");
  if (!cursor.peek().starts_with("sm_"))
    cursor.fail(concat("expected a target, but got '", cursor.peek(), "'"));
  module.target = leadingNumber(cursor.next().substr(3));
  if (cursor.accept(","))
    cursor.expect("debug");
  cursor.expect(".address_size");
  cursor.expect("64");
}

Module parseModule(std::string_view text) {
  std::vector<Token> tokens = tokenize(text);
  Cursor cursor(tokens.data());
  Module module;
  Declarations declarations;
  parseHeader(cursor, module);
  while (!cursor.peek().empty()) {
    if (cursor.accept(".visible") || cursor.accept(".weak") ||
        cursor.accept(".extern") || cursor.skipAnnotation())
      continue;
    if (cursor.accept(".shared")) {
      Variable variable = parseVariable(cursor);
      declarations.shared[variable.name] = variable;
      cursor.expect(";");
    } else if (cursor.accept(".global") || cursor.accept(".const")) {
      Variable variable = parseVariable(cursor);
      declarations.globals[variable.name] = module.globals.size();
      module.globals.push_back(parseGlobal(cursor, variable));
      cursor.expect(";");
    } else if (bool isEntry = cursor.accept(".entry");
               isEntry || cursor.accept(".func")) {
      Function function;
      Kernel kernel;
      function.results = parseParameters(cursor);
      std::string_view name = cursor.next();
      kernel.name = name;
      function.parameters = parseParameters(cursor);
      parseLimits(cursor, kernel);
      function.body = skipBody(cursor);
      if (!function.body)
        continue;
      declarations.functions[name] = function;
      if (isEntry)
        module.kernels.push_back(kernel);
    } else {
      cursor.fail(concat("unknown directive '", cursor.peek(), "'"));
    }
  }
  for (Kernel &kernel : module.kernels)
    translate(declarations, declarations.functions[kernel.name], kernel);
  return module;
}

} // namespace shoal::sim::ptx
