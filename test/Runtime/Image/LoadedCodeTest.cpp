#include "FileRig.h"
#include "shoal/Runtime/Session.h"
#include "shoal/Support/CpuFeatures.h"

namespace shoal::runtime {
namespace {

Image countingImage() { return {{}, readFile(SHOAL_COUNTING_STEP)}; }

int64_t call(const LoadedCode &code, int64_t id = 1) {
  return code.get().entry(nullptr, nullptr, id, nullptr, nullptr);
}

TEST(LoadedCode, CanCallLibm) {
  EXPECT_EQ(call(LoadedCode(countingImage()), 1024), 11);
}

TEST(LoadedCode, IsNeverTakenForAnotherImage) {
  LoadedCode first(countingImage());
  EXPECT_EQ(call(first), 1);
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(call(LoadedCode(countingImage())), 1);
  EXPECT_EQ(call(first), 2);
}

TEST(LoadedCode, RefusesWhatIsNotCode) {
  EXPECT_FAILS(LoadedCode(Image{{}, "text"}), "cannot load the program's code");
}

TEST(LoadedCode, RefusesCodeWithoutAnEntry) {
  Image image = countingImage();
  for (size_t at; (at = image.code.find("shoal_step")) != std::string::npos;)
    image.code[at] = 'S';
  EXPECT_FAILS(LoadedCode{image}, "does not define shoal_step");
}

TEST(LoadedCode, NamesTheFeaturesThatTheProcessorLacks) {
  // No processor has both.
  Image image = countingImage();
  image.manifest.cpuFeatures = {"sse2", "xop", "avx512f"};
  std::string message = messageOf([&] { LoadedCode{image}; });
  EXPECT_THAT(message, testing::ContainsRegex("needs (xop|avx512f).*--cpu"));
}

TEST(LoadedCode, RefusesAFeatureThatItCannotCheck) {
  Image image = countingImage();
  image.manifest.cpuFeatures = {"avx1024"};
  EXPECT_FAILS(LoadedCode{image}, "'avx1024', which this release");
}

TEST(CpuFeatures, AgreeWithTheCompilersOwnCheck) {
#define EXPECT_AGREES(name)                                                    \
  EXPECT_EQ(hasCpuFeature(name),                                               \
            static_cast<bool>(__builtin_cpu_supports(name)))
  EXPECT_AGREES("sse4.2");
  EXPECT_AGREES("sse4a");
  EXPECT_AGREES("fma");
  EXPECT_AGREES("xop");
  EXPECT_AGREES("avx2");
  EXPECT_AGREES("bmi2");
  EXPECT_AGREES("avx512vl");
  EXPECT_AGREES("avx512vbmi2");
  EXPECT_AGREES("avx512bf16");
}

} // namespace
} // namespace shoal::runtime
