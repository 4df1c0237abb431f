/// \file
/// Where Linux keeps the limits on this process.

#ifndef SHOAL_SUPPORT_CONTROLGROUPS_H
#define SHOAL_SUPPORT_CONTROLGROUPS_H

#include <string>
#include <vector>

namespace shoal::runtime {

/// Returns the folders of this process's control groups and of their ancestors,
/// in the file system at `root`: those of version 2, and those of version 1 for
/// `controller`. In a container some may not exist.
std::vector<std::string> findControlGroups(const std::string &controller,
                                           const std::string &root);

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_CONTROLGROUPS_H
