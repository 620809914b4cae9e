# The C++ programs of scripts/bench.
