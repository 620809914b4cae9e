#include "failure.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <string>
#include <system_error>

#include <twill/cancellation.hpp>
#include <twill/inspect.hpp>

#include "fault_driver.hpp"
#include "injector.hpp"

namespace soak {
namespace {

constexpr unsigned seconds_to_report = 60;

std::array<char, 512> round_description;
std::array<struct sigaction, NSIG> reporting_actions;

void print(std::string_view text) noexcept {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
}

void end_injection() noexcept {
  disarm();
  fault_driver::lift_descriptor_limit();
}

// Runs before twill's crash report, which needs memory and descriptors.
void on_crash(int signal) {
  end_injection();
  alarm(seconds_to_report);
  print(round_description.data());
  sigaction(signal, &reporting_actions[static_cast<std::size_t>(signal)], nullptr);
  if (signal == SIGABRT) raise(signal);  // The others come again by themselves.
}

bool explains(const std::error_code& error) noexcept {
  if (error == std::errc::not_enough_memory)
    return is_planned(fault::allocation) || is_planned(fault::mapping);
  if (error == std::errc::resource_unavailable_try_again) return is_planned(fault::thread);
  return error == std::errc::too_many_files_open && is_planned(fault::descriptor);
}

}  // namespace

void report_crashes() {
  static const twill::crash_report report;
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE}) {
    struct sigaction action{};
    action.sa_handler = &on_crash;
    action.sa_flags = SA_ONSTACK;
    sigaction(signal, &action, &reporting_actions[static_cast<std::size_t>(signal)]);
  }
}

void set_round_description(std::string_view text) {
  round_description[text.copy(round_description.data(), round_description.size() - 1)] = '\0';
}

void fail(std::string_view cause, std::string_view detail) noexcept {
  end_injection();
  for (const std::string_view part : {std::string_view("soak: FAILED: "), cause, detail}) print(part);
  print("\n");
  std::abort();
}

void require(bool holds, std::string_view claim, std::source_location where) noexcept {
  if (holds) return;
  end_injection();
  fail(std::string(where.file_name()) + ':' + std::to_string(where.line()) + ": expected that ", claim);
}

void excuse_shortage() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    require(explains(std::make_error_code(std::errc::not_enough_memory)), "there is memory");
  } catch (const std::system_error& error) {
    if (!explains(error.code())) fail("no injected fault explains: ", error.what());
  } catch (const std::exception& error) {
    fail("no injected fault explains: ", error.what());
  } catch (...) {
    fail("a wait was cancelled, and nobody had asked for that");
  }
}

long checked(long result, const char* call) {
  if (result != -1) return result;
  if (errno == ECANCELED) throw twill::cancelled();
  throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace soak
