// Each program here uses libco's headers as one kind of libco program does, and ends with status 0 if all is
// well. Their global names are ones that such programs define, and that the headers must leave free.
#pragma once

#include <stdio.h>
#include <unistd.h>

#define EXPECT(claim) \
  ((claim) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #claim), _exit(1)))
