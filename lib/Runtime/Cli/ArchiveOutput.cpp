#include "Runtime/Cli/ArchiveOutput.h"

#include "shoal/Runtime/Error.h"

#include <filesystem>
#include <set>

namespace shoal::runtime {

void ArchiveOutput::add(const std::string &key, Result &result) {
  firstEntries.emplace(&result, entries.size());
  entries.push_back({key, result.shape(), result.tensor.type});
  results.push_back(&result);
}

static std::set<std::string>
keysOf(const std::vector<SafetensorsEntry> &entries) {
  std::set<std::string> keys;
  for (const SafetensorsEntry &entry : entries)
    keys.insert(entry.key);
  return keys;
}

/// Lists what the file holds now. An empty one may come from `mktemp`.
static std::vector<SafetensorsEntry> listOld(const std::string &path,
                                             SafetensorsMetadata &metadata) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent) ||
      std::filesystem::is_empty(path, absent))
    return {};
  try {
    std::vector<SafetensorsEntry> old =
        listSafetensors(mapInput(path), &metadata);
    if (metadata.contains("shoal_checkpoint"))
      fail("it is a checkpoint, which could not be resumed afterwards");
    return old;
  } catch (const Error &error) {
    fail("cannot write '", path, "': ", error.what(),
         "; remove the file, or choose another");
  }
}

void ArchiveOutput::write(std::vector<SafetensorsEntry> &own) const {
  std::vector<SafetensorsEntry> all = own;
  SafetensorsMetadata metadata;
  std::set<std::string> replaced = keysOf(own);
  for (SafetensorsEntry &old : listOld(file->path(), metadata))
    if (!replaced.contains(old.key))
      all.push_back(std::move(old));
  startSafetensors(*file, all, metadata);
  for (const SafetensorsEntry &entry : all)
    if (entry.stored.file)
      file->copy(*entry.stored.file, entry.stored.bytes, entry.offset);
  all.resize(own.size());
  own = std::move(all);
}

void ArchiveOutput::redo(const std::string &temp) const {
  std::vector<SafetensorsEntry> own = listSafetensors(mapInput(temp));
  std::erase_if(own, [keys = keysOf(entries)](const SafetensorsEntry &entry) {
    return !keys.contains(entry.key);
  });
  write(own);
}

void ArchiveOutput::start(const std::string &path, OutputFiles &files) {
  file = &files.add(path, [this](const std::string &temp) { redo(temp); });
  write(entries);
  for (auto [result, first] : firstEntries)
    results[first]->sendTo(*file, entries[first].offset);
}

void ArchiveOutput::finish() const {
  for (size_t i = 0; i < entries.size() && !file->isDiscarded(); ++i)
    if (size_t first = firstEntries.at(results[i]); first != i) {
      std::shared_ptr<const Mapping> temp = mapInput(file->tempPath());
      file->copy(*temp,
                 temp->text().substr(entries[first].offset, entries[i].bytes()),
                 entries[i].offset);
    }
}

} // namespace shoal::runtime
