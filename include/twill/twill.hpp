#pragma once

/// Includes every twill header that needs no optional dependency.

#include <twill/version.hpp>
