// Downloads all the URLs on its command line at once, with a fiber and a blocking curl_easy_perform for each.

#include <curl/curl.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include <twill/fiber.hpp>

namespace {

void download(const char* url, const std::string& path) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), &curl_easy_cleanup);
  if (curl == nullptr) throw std::bad_alloc();
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wbx"), &std::fclose);
  if (file == nullptr) throw std::system_error(errno, std::generic_category(), "cannot create " + path);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, file.get());
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK) {
    std::remove(path.c_str());
    throw std::runtime_error(curl_easy_strerror(result));
  }
  if (std::fflush(file.get()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

std::string path_for(int index) { return "download-" + std::to_string(index); }

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    std::cerr << "Usage: " << argv[0] << " URL...\nSaves them as download-1, download-2 and so on.\n";
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  curl_global_init(CURL_GLOBAL_DEFAULT);

  std::vector<twill::fiber<void>> downloads;
  for (int i = 1; i < argc; ++i) downloads.push_back(twill::spawn(download, argv[i], path_for(i)));

  int status = 0;
  for (int i = 1; twill::fiber<void> & one : downloads) {
    try {
      one.join();
      std::cout << argv[i] << " -> " << path_for(i) << '\n';
    } catch (const std::exception& error) {
      std::cerr << argv[i] << ": " << error.what() << '\n';
      status = 1;
    }
    ++i;
  }
  return status;
}
