#include "Runtime/Formats/Archive.h"

#include "Runtime/Formats/Contents.h"
#include "Runtime/Formats/Npy.h"
#include "Runtime/Formats/Zip.h"
#include "shoal/Runtime/Error.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace shoal::runtime {

namespace fs = std::filesystem;

/// An index may have a variant in its name:
/// `model.safetensors.index.fp16.json`.
static bool isArchiveName(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  return name.ends_with(".safetensors") || name.ends_with(".npz") ||
         (name.ends_with(".json") && name.find(".index.") != name.npos);
}

std::optional<ArchivePath> ArchivePath::parse(const std::string &text) {
  for (size_t colon = 0; (colon = text.find(':', colon + 1)) != text.npos;)
    if (isArchiveName({text.data(), colon}))
      return ArchivePath{text.substr(0, colon), text.substr(colon + 1)};
  if (isArchiveName(text))
    return ArchivePath{text, std::nullopt};
  return std::nullopt;
}

void Archive::listNpz(const std::string &path,
                      const std::shared_ptr<const Mapping> &file) {
  constexpr std::string_view suffix = ".npy";
  for (const auto &[name, member] : listZip(*file)) {
    if (name.ends_with("/data.pkl"))
      fail("expected a .safetensors or .npz file, but found what torch.save "
           "writes; save it with safetensors.torch.save_file");
    if (!name.ends_with(suffix))
      continue;
    std::string key = name.substr(0, name.size() - suffix.size());
    readers[key] = [path, file, key, member] {
      try {
        return parseNpy(extractZip(file, member));
      } catch (const Error &error) {
        fail("cannot read '", path, ":", key, "': ", error.what());
      }
    };
  }
}

void Archive::listIndex(const std::string &path, std::string_view text) {
  using Json = nlohmann::json;
  Json index;
  try {
    index = Json::parse(text);
  } catch (const Json::exception &error) {
    std::string_view what = error.what();
    fail("expected JSON, but found: ", what.substr(what.find("] ") + 2, 200));
  }
  auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object())
    fail("expected an index with a 'weight_map' from names to files");

  auto opened = std::make_shared<std::map<std::string, SafetensorsArrays>>();
  for (auto entry = map->begin(); entry != map->end(); ++entry) {
    fs::path name = entry->is_string() ? entry->get<std::string>() : "";
    if (name.empty() || name.is_absolute() ||
        *name.lexically_normal().begin() == "..")
      fail("expected a file within the index's folder for '", entry.key(), "'");
    // In Hugging Face's cache the index is a link, and the shards lie beside
    // the link rather than beside its target.
    std::string shard = fs::path(path).parent_path() / name;
    shardPaths.insert(shard);
    readers[entry.key()] = [path, opened, shard, key = entry.key()] {
      try {
        if (!opened->contains(shard))
          opened->emplace(shard, readSafetensors(shard));
      } catch (const Error &error) {
        fail(error.what(), "; '", path, "' names it as a shard");
      }
      auto found = opened->at(shard).find(key);
      if (found == opened->at(shard).end())
        fail("expected '", key, "' in '", shard, "', as '", path,
             "' says, but the shard lacks it");
      return found->second;
    };
  }
}

Archive::Archive(const std::string &path) {
  std::shared_ptr<const Mapping> file = mapInput(path);
  std::string_view text = file->text();
  try {
    if (isSafetensors(text))
      for (auto &[key, array] : parseSafetensors(file, &notes))
        readers[key] = [array = std::move(array)] { return array; };
    else if (isZip(text))
      listNpz(path, file);
    else if (text.starts_with('{') || path.ends_with(".json"))
      listIndex(path, text);
    else
      fail("expected a .safetensors or .npz file, but found ",
           describeContents(text));
  } catch (const Error &error) {
    fail("cannot read '", path, "': ", error.what());
  }
}

std::vector<std::string> Archive::keys() const {
  std::vector<std::string> names;
  names.reserve(readers.size());
  for (const auto &entry : readers)
    names.push_back(entry.first);
  return names;
}

} // namespace shoal::runtime
