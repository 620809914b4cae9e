// Comes between the hooks and libc, and answers for names under `.test` without any network. A lookup of
// `gather.test` blocks its thread until 20 are under way.
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>

#include <cstring>

namespace {

pthread_barrier_t gathering;

[[gnu::constructor]] void set_up() { pthread_barrier_init(&gathering, nullptr, 20); }

const char* answer_for(const char* name) {
  if (name == nullptr || std::strcmp(name, "gather.test") != 0) return name;
  pthread_barrier_wait(&gathering);
  return "127.0.0.1";
}

bool is_absent(const char* name) { return name != nullptr && std::strcmp(name, "absent.test") == 0; }

}  // namespace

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
  return reinterpret_cast<decltype(gethostbyname_r)*>(dlsym(RTLD_NEXT, "gethostbyname_r"))(
      answer_for(name), entry, room, size, result, error);
}
