#include "FileRig.h"
#include "Runtime/Image/ManifestJson.h"
#include "shoal/Runtime/Abi.h"
#include "shoal/Runtime/Image.h"

namespace shoal::runtime {
namespace {

using namespace std::string_literals;

/// A manifest of format 1. Every later release must read it as it is.
constexpr std::string_view firstManifest =
    R"({"abi_version":1,"replicas":6,)"
    R"("backend":"threads","cpu":"x86-64","cpu_features":["sse2"],)"
    R"("pool_bytes":512,"buffer_bytes":[8,264],"arguments":[{"name":"w",)"
    R"("location":"a.mlir:1:2","type":"f32","shape":[2],"buffer":1,)"
    R"("offset":256,"cuts":[{"dim":0,"size":5,"over":{"stride":2,"size":3}}],)"
    R"("next":0}],"results":[{"name":"y","location":"a.mlir:3:4","type":"f32",)"
    R"("shape":[2],"buffer":1,"offset":256,"shared":[[5,0],[1,2,3,4]],)"
    R"("stream":true}],"communicators":[{"stride":1,"size":6}],)"
    R"("externals":[{"symbol":"f","location":"a.mlir:2:9",)"
    R"("buffers":[{"type":"i8","shape":[3]}],"inputs":1}],)"
    R"("report":{"pool_bytes":512,"pool_lower_bound_bytes":256,"state_bytes":8,)"
    R"("peak_bytes":784,"launches":1,"calls":[{"op":"all_reduce","bytes":8,)"
    R"("group_size":6,"times":null,"location":"a.mlir:2:3"}]}})";

Manifest parseWith(const std::string &old, const std::string &replacement) {
  std::string text(firstManifest);
  return parseManifest(text.replace(text.find(old), old.size(), replacement));
}

class CompiledFile : public InFolder {
protected:
  static Image read(const std::string &bytes) {
    writeFile("p.shoal", bytes);
    return readImage("p.shoal");
  }

  Image image{parseManifest(firstManifest), "co\0de"s};
  std::string bytes = serialize(image);
};

TEST_F(CompiledFile, KeepsTheManifestAndTheCode) {
  Image copy = read(bytes);
  EXPECT_EQ(copy.code, "co\0de"s);
  // What is written now claims the present ABI.
  std::string expected(firstManifest);
  expected.replace(expected.find('1'), 1, std::to_string(SHOAL_ABI_VERSION));
  EXPECT_EQ(printManifest(copy.manifest), expected);
  EXPECT_EQ(copy.manifest.signature.arguments[0].cuts[0].over,
            (Groups{{0, 2, 4}, {1, 3, 5}}));
}

TEST_F(CompiledFile, IsRefusedByNameWhicheverByteChanges) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= 0x10;
    EXPECT_THAT(messageOf([&] { read(damaged); }),
                testing::ContainsRegex(i < 8 ? "^p.shoal: expected a file"
                                             : "^p.shoal: .*damaged"));
  }
}

TEST_F(CompiledFile, IsRefusedWhereverItIsCut) {
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_FAILS(read(bytes.substr(0, size)), "p.shoal: the file is truncated");
}

TEST_F(CompiledFile, OfANewerFormatIsRefused) {
  bytes[8] = 2;
  EXPECT_FAILS(read(bytes), "expected format version 1 or older, but found 2");
}

TEST_F(CompiledFile, IsToldFromOtherFiles) {
  EXPECT_FAILS(read("func.func @main() {}"), "give it to shoal-run");
  EXPECT_FAILS(read(""), "an empty file");
  EXPECT_FAILS(readImage("."), "found a directory");
  EXPECT_FAILS(readImage("none"), "cannot read 'none': no such file");
}

TEST_F(CompiledFile, StaysSmallForManyReplicas) {
  Image wide;
  wide.manifest.replicas = maxReplicas;
  Groups &pairs = wide.manifest.communicators.emplace_back();
  for (int32_t id = 0; id < maxReplicas / 2; ++id)
    pairs.push_back({id, static_cast<int32_t>(id + maxReplicas / 2)});
  EXPECT_LT(serialize(wide).size(), 500);
  EXPECT_EQ(read(serialize(wide)).manifest.communicators[0], pairs);
}

TEST_F(CompiledFile, TakesNamesThatAreNotUtf8) {
  image.manifest.signature.arguments[0].location = "caf\xe9.mlir";
  EXPECT_EQ(read(serialize(image)).manifest.signature.arguments[0].location,
            "caf\uFFFD.mlir");
}

TEST(Manifest, ForANewerAbiIsRefused) {
  EXPECT_FAILS(parseWith(":1,", ":99,"), "or older, but found 99");
}

TEST(Manifest, MayHaveUnknownFieldsOfAnyDepth) {
  std::string deep = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_EQ(parseWith("}]}}", "}]},\"new\":" + deep + "}").replicas, 6);
  EXPECT_EQ(parseWith("{", "{\"new\":" + deep + ",").replicas, 6);
  EXPECT_FAILS(parseWith("[2]", deep), "in 'shape', but found array");
}

TEST(Manifest, IsRefusedIfANumberIsOutOfRange) {
  EXPECT_FAILS(parseWith(":6", ":65537"), "to 65536 in 'replicas'");
  EXPECT_FAILS(parseWith(":512", ":-1"), "in 'pool_bytes', but found -1");
  EXPECT_FAILS(parseWith("\"f32", "\"f31"), "an element type");
  EXPECT_FAILS(parseWith("264", "263"), "fit its buffer in tensor 'w'");
  EXPECT_FAILS(parseWith("[8,264]", "[8]"), "a buffer of the signature");
  EXPECT_FAILS(parseWith("dim\":0", "dim\":1"), "cuts of its dimensions");
  EXPECT_FAILS(parseWith("size\":5", "size\":7"), "lead to its shape");
  EXPECT_FAILS(parseWith("size\":3", "size\":4"), "divide the replicas");
  EXPECT_FAILS(parseWith("[5,0]", "[5,1]"), "each replica once");
  EXPECT_FAILS(parseWith("[5,0]", "[6,0]"), "each replica once");
  EXPECT_FAILS(parseWith("next\":0", "next\":1"), "a result as 'next'");
}

} // namespace
} // namespace shoal::runtime
