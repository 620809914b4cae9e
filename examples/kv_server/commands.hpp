#pragma once

#include <string>
#include <vector>

#include "store.hpp"

namespace example {

/// Runs one command, whose words it may move from, and appends the reply. False if the client asked to quit.
bool execute(std::vector<std::string>& words, store& data, std::string& replies);

}  // namespace example
