// The command line that both echo programs start with: IP PORT COROUTINES PROCESSES.
#pragma once

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

inline long number_from(const char* text, const char* name, long least, long most) {
  char* end = NULL;
  const long number = strtol(text, &end, 10);
  if (end != text && *end == '\0' && number >= least && number <= most) return number;
  fprintf(stderr, "%s must be a number from %ld to %ld, not \"%s\"\n", name, least, most, text);
  exit(2);
}

struct arguments {
  explicit arguments(char** argv)
      : address(),
        coroutines(static_cast<size_t>(number_from(argv[3], "COROUTINES", 1, 1000000))),
        processes(number_from(argv[4], "PROCESSES", 1, 1000)) {
    address.sin_family = AF_INET;
    address.sin_port = htons(static_cast<uint16_t>(number_from(argv[2], "PORT", 0, 65535)));
    if (inet_pton(AF_INET, argv[1], &address.sin_addr) == 1) return;
    fprintf(stderr, "IP must be an IPv4 address, not \"%s\"\n", argv[1]);
    exit(2);
  }

  sockaddr_in address;
  size_t coroutines;  // In each process.
  long processes;
};

/// Ends the program, naming `what` and errno, unless it `worked`.
inline void require(bool worked, const char* what) {
  if (worked) return;
  perror(what);
  exit(1);
}
