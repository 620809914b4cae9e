#pragma once

/// Includes every twill header that needs no optional dependency.

#include <twill/barrier.hpp>
#include <twill/call_once.hpp>
#include <twill/cancellation.hpp>
#include <twill/channel.hpp>
#include <twill/clock.hpp>
#include <twill/condition_variable.hpp>
#include <twill/coroutine.hpp>
#include <twill/errno.hpp>
#include <twill/event.hpp>
#include <twill/fiber.hpp>
#include <twill/fiber_info.hpp>
#include <twill/fiber_local.hpp>
#include <twill/fiber_options.hpp>
#include <twill/future.hpp>
#include <twill/generator.hpp>
#include <twill/io_backend.hpp>
#include <twill/latch.hpp>
#include <twill/mutex.hpp>
#include <twill/no_preempt.hpp>
#include <twill/offload.hpp>
#include <twill/pipeline.hpp>
#include <twill/runtime.hpp>
#include <twill/runtime_event.hpp>
#include <twill/scope.hpp>
#include <twill/select.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>
#include <twill/shared_stack.hpp>
#include <twill/sink.hpp>
#include <twill/this_fiber.hpp>
#include <twill/timer.hpp>
#include <twill/version.hpp>
#include <twill/wait_group.hpp>
