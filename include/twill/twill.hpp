#pragma once

/// Includes every twill header that needs no optional dependency.

#include <twill/clock.hpp>
#include <twill/coroutine.hpp>
#include <twill/errno.hpp>
#include <twill/generator.hpp>
#include <twill/shared_stack.hpp>
#include <twill/sink.hpp>
#include <twill/version.hpp>
