#pragma once

/// Includes every twill header that needs no optional dependency.

#include <twill/clock.hpp>
#include <twill/errno.hpp>
#include <twill/version.hpp>
