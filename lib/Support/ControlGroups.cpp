#include "Support/ControlGroups.h"

#include <fstream>

namespace shoal::runtime {

std::vector<std::string> findControlGroups(const std::string &controller,
                                           const std::string &root) {
  std::vector<std::string> folders;
  std::string unified = root + "/sys/fs/cgroup";
  std::string own = unified + "/" + controller, listed = "," + controller + ",";
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find(listed) == std::string::npos)
      continue;
    for (size_t end = group.size(); end != std::string::npos;
         end = group.rfind('/')) {
      group.erase(end);
      folders.push_back((controllers.empty() ? unified : own) + group);
    }
  }
  return folders;
}

} // namespace shoal::runtime
