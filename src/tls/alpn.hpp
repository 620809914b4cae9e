#pragma once

#include <string>
#include <vector>

namespace twill::detail {

/// Names of protocols as ALPN sends them, each after its length.
using alpn_list = std::vector<unsigned char>;

/// Throws std::invalid_argument for names that do not fit.
alpn_list to_alpn_list(const std::vector<std::string>& protocols);

}  // namespace twill::detail
