target_sources(twill PRIVATE make_poller.cpp)
