#pragma once

namespace twill::detail {

/// Gives twill's other fronts, such as `select`, the core of a primitive, on which its operations work.
struct sync_access {
  template <class Primitive>
  static auto& core(Primitive& primitive) noexcept {
    return primitive.core_;
  }
};

}  // namespace twill::detail
