/// \file
/// What the tests of files and command lines share.

#ifndef SHOAL_TEST_RUNTIME_FILERIG_H
#define SHOAL_TEST_RUNTIME_FILERIG_H

#include "Errors.h"

#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>
#include <set>

/// Expects `statement` to throw an `Error` whose message contains `text`.
#define EXPECT_FAILS(statement, text)                                          \
  EXPECT_THAT(messageOf([&] { statement; }), testing::HasSubstr(text))

namespace shoal::runtime {

inline std::string readFile(const std::string &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

inline void writeFile(const std::string &path, std::string_view bytes) {
  std::ofstream(path) << bytes;
}

/// Runs each test in an empty folder of its own.
class InFolder : public testing::Test {
protected:
  using Names = std::set<std::string>;

  InFolder() {
    if (!mkdtemp(folder.data()))
      fail("cannot make ", folder);
    std::filesystem::current_path(folder);
  }
  ~InFolder() override {
    std::error_code ignored;
    std::filesystem::current_path(before, ignored);
    std::filesystem::remove_all(folder, ignored);
  }

  static Names listFolder() {
    Names names;
    for (const auto &entry : std::filesystem::directory_iterator("."))
      names.insert(entry.path().filename());
    return names;
  }

private:
  std::filesystem::path before = std::filesystem::current_path();
  std::string folder = testing::TempDir() + "shoal-test-XXXXXX";
};

} // namespace shoal::runtime

#endif // SHOAL_TEST_RUNTIME_FILERIG_H
