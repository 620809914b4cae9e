// clang-tidy reads this file with another target's flags.
#if defined(errno) && !defined(__clang_analyzer__)
#error "<twill/errno.hpp> was included in spite of the opt-out"
#endif

int main() {}
