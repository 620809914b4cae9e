#pragma once

/// Includes every twill header that needs no optional dependency.

#include <twill/cancellation.hpp>
#include <twill/channel.hpp>
#include <twill/clock.hpp>
#include <twill/coroutine.hpp>
#include <twill/errno.hpp>
#include <twill/fiber.hpp>
#include <twill/fiber_info.hpp>
#include <twill/fiber_local.hpp>
#include <twill/fiber_options.hpp>
#include <twill/generator.hpp>
#include <twill/io_backend.hpp>
#include <twill/offload.hpp>
#include <twill/pipeline.hpp>
#include <twill/runtime.hpp>
#include <twill/runtime_event.hpp>
#include <twill/scope.hpp>
#include <twill/select.hpp>
#include <twill/shared_stack.hpp>
#include <twill/sink.hpp>
#include <twill/this_fiber.hpp>
#include <twill/timer.hpp>
#include <twill/version.hpp>
