target_sources(twill PRIVATE interrupt.cpp wait.cpp)
