#include "tls/alpn.hpp"

#include <twill/detail/base/error.hpp>

namespace twill::detail {

alpn_list to_alpn_list(const std::vector<std::string>& protocols) {
  alpn_list list;
  for (const std::string& name : protocols) {
    if (name.empty() || name.size() > 255) {
      throw_invalid_argument("an ALPN protocol's name takes 1 to 255 bytes, not " +
                             std::to_string(name.size()));
    }
    list.push_back(static_cast<unsigned char>(name.size()));
    list.insert(list.end(), name.begin(), name.end());
    if (list.size() > 65'535) throw_invalid_argument("the ALPN protocols' names take over 65,535 bytes");
  }
  return list;
}

}  // namespace twill::detail
