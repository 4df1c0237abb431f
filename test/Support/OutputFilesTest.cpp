#include "shoal/Support/OutputFiles.h"
#include "FileRig.h"
#include "Support/Descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>

namespace shoal::runtime {
namespace {

namespace fs = std::filesystem;

class OutputFilesTest : public InFolder {
protected:
  std::unique_ptr<OutputFiles> files = std::make_unique<OutputFiles>();
};

TEST_F(OutputFilesTest, AppearOnCommit) {
  writeFile("a", "old and long");
  files->add("a").write("new");
  files->add("b").write("b", 1);
  EXPECT_EQ(readFile("a"), "old and long");
  files->commit();
  EXPECT_EQ(readFile("a"), "new");
  EXPECT_EQ(readFile("b"), std::string("\0b", 2));
  EXPECT_EQ(listFolder(), (Names{"a", "b"}));
}

TEST_F(OutputFilesTest, LeaveNothingWithoutACommit) {
  files->add("a").write("new");
  files.reset();
  EXPECT_EQ(listFolder(), Names{});
}

TEST_F(OutputFilesTest, SweepAwayTheTempFileOfADeadProcessOnly) {
  std::string temp =
      concat(".shoal-", std::hex, std::hash<std::string>()("a"), "-0");
  writeFile(temp, "half");
  {
    Descriptor alive = Descriptor::open(temp, O_RDWR, "");
    ASSERT_EQ(flock(alive.get(), LOCK_EX), 0);
    writeFile("a", "old");
    files->add("a").write("new");
    files->commit();
    EXPECT_EQ(readFile("a"), "new");
    EXPECT_EQ(readFile(temp), "half");
  }
  OutputFiles().add("a");
  EXPECT_EQ(listFolder(), Names{"a"});
}

TEST_F(OutputFilesTest, AreAllUndoneIfOneCannotBePutInPlace) {
  writeFile("a", "old");
  for (const char *name : {"a", "b", "c"})
    files->add(name).write("new");
  fs::create_directory("c");
  EXPECT_FAILS(files->commit(), "cannot write 'c': is a directory");
  files.reset();
  EXPECT_EQ(readFile("a"), "old");
  EXPECT_EQ(listFolder(), (Names{"a", "c"}));
}

TEST_F(OutputFilesTest, RefuseABadPathAtOnce) {
  EXPECT_FAILS(files->add("no/a"), "cannot write 'no/a': no such file");
  EXPECT_FAILS(files->add("no/"), "cannot write 'no/': no such file");
  EXPECT_FAILS(files->add("."), "is a directory");
  EXPECT_FAILS(files->add(""), "no such file");
  EXPECT_FAILS(files->add(std::string(300, 'a')), "too long");
}

TEST_F(OutputFilesTest, RefuseOneFileUnderTwoNames) {
  fs::create_symlink("a", "link");
  files->add("a");
  EXPECT_FAILS(files->add("./a"), "'a' and './a' are the same file");
  EXPECT_FAILS(files->add("link"), "the same file");
}

TEST_F(OutputFilesTest, RefuseMoreThanTheDiskHolds) {
  EXPECT_FAILS(files->add("a").reserve(int64_t(1) << 60), "cannot write 'a'");
}

TEST_F(OutputFilesTest, KeepLinksAndPermissions) {
  writeFile("a", "old");
  fs::permissions("a", fs::perms(0660));
  fs::create_symlink("a", "link");
  files->add("link").write("new");
  files->commit();
  EXPECT_TRUE(fs::is_symlink("link"));
  EXPECT_EQ(readFile("a"), "new");
  EXPECT_EQ(fs::status("a").permissions(), fs::perms(0660));
}

TEST_F(OutputFilesTest, WriteIntoAPipeRatherThanReplaceIt) {
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  files->add("pipe").write("bytes");
  std::jthread reader([] { EXPECT_EQ(readFile("pipe"), "bytes"); });
  files->commit();
  EXPECT_TRUE(fs::is_fifo("pipe"));
}

} // namespace
} // namespace shoal::runtime
