target_sources(twill PRIVATE drive.cpp files.cpp foreign.cpp group.cpp scope.cpp sockets.cpp streams.cpp)
