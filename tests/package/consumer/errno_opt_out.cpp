// clang-tidy reads this file with another target's flags.
#if defined(__errno_location) && !defined(__clang_analyzer__)
#error "<twill/errno.hpp> was included in spite of the opt-out"
#endif

int main() {}
