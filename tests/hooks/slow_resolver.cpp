// Comes between the hooks and libc, and answers for names under `.test` without any network. A lookup of
// `gather.test` blocks its thread until 20 are under way, and one of `gate.test` until open_lookup_gate().
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>

#include <cstring>
#include <mutex>

namespace {

pthread_barrier_t gathering;
std::mutex
    resolver;  // glibc has a lock of its own round its table of threads, which ThreadSanitizer cannot see.
sem_t at_gate;
sem_t gate;

[[gnu::constructor]] void set_up() {
  pthread_barrier_init(&gathering, nullptr, 20);
  sem_init(&at_gate, 0, 0);
  sem_init(&gate, 0, 0);
}

const char* answer_for(const char* name) {
  if (name == nullptr) return name;
  if (std::strcmp(name, "gather.test") == 0) {
    pthread_barrier_wait(&gathering);
  } else if (std::strcmp(name, "gate.test") == 0) {
    sem_post(&at_gate);
    sem_wait(&gate);
  } else {
    return name;
  }
  return "127.0.0.1";
}

bool is_absent(const char* name) { return name != nullptr && std::strcmp(name, "absent.test") == 0; }

}  // namespace

extern "C" void await_gated_lookup() { sem_wait(&at_gate); }
extern "C" void open_lookup_gate() { sem_post(&gate); }

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  if (is_absent(name)) return EAI_NONAME;
  return reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"))(answer_for(name), service,
                                                                                   hints, result);
}

extern "C" int gethostbyname_r(const char* name, hostent* entry, char* room, size_t size, hostent** result,
                               int* error) {
  if (is_absent(name)) {
    *result = nullptr;
    *error = HOST_NOT_FOUND;
    return 0;
  }
  const char* const known = answer_for(name);
  const std::lock_guard lock(resolver);
  return reinterpret_cast<decltype(gethostbyname_r)*>(dlsym(RTLD_NEXT, "gethostbyname_r"))(
      known, entry, room, size, result, error);
}
